#include "tests/support/support.h"

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <thread>

namespace tensord {
namespace {

template <typename T>
using Part = std::conditional_t<std::is_same_v<T, std::complex<float>>, float,
                                std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>;

}  // namespace

testing::AssertionResult IsOk(const Status& status) {
  return status.ok() ? testing::AssertionSuccess()
                     : testing::AssertionFailure() << status.ToString();
}

testing::AssertionResult Fails(const Status& status, std::string_view says, StatusCode code) {
  if (status.code() == code && status.message().find(says) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "got " << status.ToString() << "\nwanted "
                                     << StatusCodeName(code) << " that says: " << says;
}

std::vector<double> ToDoubles(DType dtype, std::span<const std::byte> bytes) {
  return VisitDType(dtype, [&](auto tag) {
    using T = Part<decltype(tag)>;
    std::vector<double> values(bytes.size() / sizeof(T));
    for (size_t i = 0; i < values.size(); ++i) {
      T value;
      std::memcpy(&value, &bytes[i * sizeof(T)], sizeof(T));
      values[i] =
          static_cast<double>(static_cast<std::conditional_t<std::is_class_v<T>, float, T>>(value));
    }
    return values;
  });
}

std::vector<std::byte> FromDoubles(DType dtype, const std::vector<double>& values) {
  return VisitDType(dtype, [&](auto tag) {
    using T = Part<decltype(tag)>;
    std::vector<std::byte> bytes(values.size() * sizeof(T));
    for (size_t i = 0; i < values.size(); ++i) {
      T value;
      if constexpr (std::is_class_v<T>) {
        value = T::From(values[i]);
      } else {
        value = static_cast<T>(values[i]);
      }
      std::memcpy(&bytes[i * sizeof(T)], &value, sizeof(T));
    }
    return bytes;
  });
}

testing::AssertionResult SameValues(const std::vector<double>& got,
                                    const std::vector<double>& wanted) {
  if (got.size() != wanted.size()) {
    return testing::AssertionFailure()
           << "got " << got.size() << " values, wanted " << wanted.size();
  }
  for (size_t i = 0; i < got.size(); ++i) {
    const bool same = std::isnan(wanted[i])
                          ? std::isnan(got[i])
                          : got[i] == wanted[i] && std::signbit(got[i]) == std::signbit(wanted[i]);
    if (!same)
      return testing::AssertionFailure()
             << "value " << i << " is " << got[i] << ", wanted " << wanted[i];
  }
  return testing::AssertionSuccess();
}

bool Eventually(const std::function<bool()>& condition) {
  const auto until = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > until) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

int64_t FromEnvironment(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoll(text);
}

TempDir::TempDir() {
  // Not $TMPDIR, which may be too long a place for a Unix socket.
  std::string pattern = "/tmp/tensord-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), "mkdtemp");
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace tensord
