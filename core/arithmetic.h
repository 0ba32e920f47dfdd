// Integer arithmetic on sizes: overflow checking, and division that rounds up. Shape rules use
// Checked for numbers that come from a client or a model file; every layer uses the rounding
// functions. There is no shared state, so any thread may call them.
#ifndef TENSORD_CORE_ARITHMETIC_H_
#define TENSORD_CORE_ARITHMETIC_H_

#include <cstdint>

namespace tensord {

// An int64_t that remembers whether any step that made it overflowed.
class Checked {
 public:
  constexpr Checked(int64_t value) : value_(value) {}  // NOLINT(google-explicit-constructor)

  constexpr bool ok() const { return ok_; }
  constexpr int64_t value() const { return value_; }

  friend constexpr Checked operator+(Checked a, Checked b) {
    int64_t sum = 0;
    a.ok_ = !__builtin_add_overflow(a.value_, b.value_, &sum) && a.ok_ && b.ok_;
    a.value_ = sum;
    return a;
  }
  friend constexpr Checked operator-(Checked a, Checked b) {
    int64_t difference = 0;
    a.ok_ = !__builtin_sub_overflow(a.value_, b.value_, &difference) && a.ok_ && b.ok_;
    a.value_ = difference;
    return a;
  }
  friend constexpr Checked operator*(Checked a, Checked b) {
    int64_t product = 0;
    a.ok_ = !__builtin_mul_overflow(a.value_, b.value_, &product) && a.ok_ && b.ok_;
    a.value_ = product;
    return a;
  }

 private:
  int64_t value_;
  bool ok_ = true;
};

// Both require value >= 0 and step > 0.
constexpr int64_t CeilDiv(int64_t value, int64_t step) {
  return value / step + (value % step != 0 ? 1 : 0);
}
constexpr int64_t RoundUp(int64_t value, int64_t step) { return CeilDiv(value, step) * step; }

}  // namespace tensord

#endif  // TENSORD_CORE_ARITHMETIC_H_
