// Values whose size is an argument, so that one program serves every type. A value's bits are two
// words, the low one first.

uint2 load_value(global const uchar* from, Index size) {
  if (size == 4) return (uint2)(*(global const uint*)from, 0);
  if (size == 2) return (uint2)(*(global const ushort*)from, 0);
  if (size == 1) return (uint2)(*from, 0);
  return *(global const uint2*)from;
}

void store_value(uint2 bits, global uchar* to, Index size) {
  if (size == 4) {
    *(global uint*)to = bits.x;
  } else if (size == 2) {
    *(global ushort*)to = (ushort)bits.x;
  } else if (size == 1) {
    *to = (uchar)bits.x;
  } else {
    *(global uint2*)to = bits;
  }
}

// Copies `bytes` bytes, which are one value or 16 bytes of values. If `real` is false, `from` is
// not read, and each value is set to `fill`.
void move_values(bool real, global const uchar* from, uint2 fill, global uchar* to, Index size,
                 Index bytes) {
  if (real && bytes == 16 && ((size_t)from | (size_t)to) % 16 == 0) {
    *(global uint4*)to = *(global const uint4*)from;
    return;
  }
  for (Index i = 0; i < bytes; i += size)
    store_value(real ? load_value(from + i, size) : fill, to + i, size);
}
