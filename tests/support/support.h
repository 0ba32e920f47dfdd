// Small things that the C++ tests share: assertions on a Status and on values, polling, temporary
// folders, and skipping a test that needs absent hardware. They keep no shared state, so any thread
// may use them.
#ifndef TENSORD_TESTS_SUPPORT_SUPPORT_H_
#define TENSORD_TESTS_SUPPORT_SUPPORT_H_

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/status.h"
#include "core/tensor_info.h"
#include "gtest/gtest.h"

namespace tensord {

testing::AssertionResult IsOk(const Status& status);
template <typename T>
testing::AssertionResult IsOk(const StatusOr<T>& result) {
  return IsOk(result.status());
}

// Whether `status` has `code`, and a message that contains `says`.
testing::AssertionResult Fails(const Status& status, std::string_view says,
                               StatusCode code = StatusCode::kInvalidArgument);
template <typename T>
testing::AssertionResult Fails(const StatusOr<T>& result, std::string_view says,
                               StatusCode code = StatusCode::kInvalidArgument) {
  return Fails(result.status(), says, code);
}

inline TensorInfo Dense(DType dtype, Shape shape, int64_t channels = 1) {
  return TensorInfo::Dense(dtype, std::move(shape), channels).value();
}

// Dense values as doubles, and back. A complex value is two.
std::vector<double> ToDoubles(DType dtype, std::span<const std::byte> bytes);
std::vector<std::byte> FromDoubles(DType dtype, const std::vector<double>& values);

// Equal, where NaN equals NaN and the two zeros differ.
testing::AssertionResult SameValues(const std::vector<double>& got,
                                    const std::vector<double>& wanted);

// Polls until `condition` holds. False after 60 seconds.
bool Eventually(const std::function<bool()>& condition);

// The integer in an environment variable, or `otherwise`.
int64_t FromEnvironment(const char* name, int64_t otherwise);

// A new folder, removed with its content.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace tensord

// For a test that needs something this machine may lack. In CI nothing may be lacking.
#define SKIP_UNLESS_OK(status)                                                          \
  if (const ::tensord::Status& lacking = (status); !lacking.ok()) {                     \
    ASSERT_EQ(std::getenv("CI"), nullptr) << "CI must not skip: " << lacking.message(); \
    GTEST_SKIP() << "skipped: " << lacking.message();                                   \
  }

#endif  // TENSORD_TESTS_SUPPORT_SUPPORT_H_
