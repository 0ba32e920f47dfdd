// Values whose size is an argument, so that one program serves every type.

ulong load_value(global const uchar* from, long size) {
  if (size == 4) return *(global const uint*)from;
  if (size == 2) return *(global const ushort*)from;
  if (size == 1) return *from;
  return *(global const ulong*)from;
}

void store_value(ulong bits, global uchar* to, long size) {
  if (size == 4) {
    *(global uint*)to = (uint)bits;
  } else if (size == 2) {
    *(global ushort*)to = (ushort)bits;
  } else if (size == 1) {
    *to = (uchar)bits;
  } else {
    *(global ulong*)to = bits;
  }
}

// Copies `bytes` bytes, which are one value or 16 bytes of values. If `real` is false, `from` is
// not read, and each value is set to `fill`.
void move_values(bool real, global const uchar* from, ulong fill, global uchar* to, long size,
                 long bytes) {
  if (real && bytes == 16 && ((size_t)from | (size_t)to) % 16 == 0) {
    *(global uint4*)to = *(global const uint4*)from;
    return;
  }
  for (long i = 0; i < bytes; i += size)
    store_value(real ? load_value(from + i, size) : fill, to + i, size);
}
