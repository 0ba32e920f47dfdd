// Floor that is exact on devices that flush subnormals.

#if FRACTION_BITS == 10
// Every f16 is a normal f32, and OpenCL does not let these two conversions flush subnormals.
T apply(T x) {
  vstore_half(floor(vload_half(0, (const private half*)&x)), 0, (private half*)&x);
  return x;
}
#else
T apply(T x) {
  const T one = INFINITY_BITS >> (FRACTION_BITS + 1) << FRACTION_BITS;
  const T magnitude = x & (SIGN_BIT - 1);
  const bool negative = x != magnitude;
  if (magnitude < one) return negative && magnitude != 0 ? SIGN_BIT | one : x & SIGN_BIT;
  const int exponent = (int)((magnitude - one) >> FRACTION_BITS);
  if (exponent >= FRACTION_BITS) return x;
  const T fraction = ((T)1 << (FRACTION_BITS - exponent)) - 1;
  return (negative ? x + fraction : x) & ~fraction;
}
#endif
