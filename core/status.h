// Status and StatusOr, which functions in every layer return in place of throwing. They mirror
// absl::Status and absl::StatusOr, which the public headers cannot use: a client must be able to
// share a process with a different abseil. Several threads may call the const methods of one
// instance.
#ifndef TENSORD_CORE_STATUS_H_
#define TENSORD_CORE_STATUS_H_

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace tensord {

// The values are gRPC's.
enum class StatusCode : int {
  kOk = 0,
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
  kUnauthenticated = 16,
};

// For example "INVALID_ARGUMENT".
std::string_view StatusCodeName(StatusCode code);

class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(StatusCode code, std::string message) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == StatusCode::kOk; }
  StatusCode code() const { return code_; }
  const std::string& message() const { return message_; }

  // The same error, its message led by "`context`: ". OK stays OK.
  Status In(std::string_view context) const;
  // "CODE: message", or "OK".
  std::string ToString() const;
  // Throws StatusError unless ok().
  void OrThrow() const;

 private:
  StatusCode code_ = StatusCode::kOk;
  std::string message_;
};

// Thrown by Status::OrThrow and StatusOr::value alone, for callers who prefer exceptions.
class StatusError : public std::runtime_error {
 public:
  explicit StatusError(const Status& status)
      : std::runtime_error(status.ToString()), code_(status.code()) {}
  StatusCode code() const { return code_; }

 private:
  StatusCode code_;
};

// A value, or the error that prevented it.
template <typename T>
class [[nodiscard]] StatusOr {
 public:
  StatusOr(Status error)  // NOLINT(google-explicit-constructor)
      : status_(error.ok() ? Status(StatusCode::kInternal, "no value") : std::move(error)) {}
  StatusOr(T&& value) : value_(std::move(value)) {}  // NOLINT(google-explicit-constructor)
  StatusOr(const T& value) : value_(value) {}        // NOLINT(google-explicit-constructor)
  template <
      typename U,
      std::enable_if_t<std::is_convertible_v<U, T> && !std::is_same_v<std::decay_t<U>, T>, int> = 0>
  StatusOr(U&& value) : value_(std::forward<U>(value)) {}  // NOLINT(google-explicit-constructor)

  bool ok() const { return status_.ok(); }
  const Status& status() const { return status_; }

  // These throw StatusError unless ok().
  T& value() & { return status_.OrThrow(), *value_; }
  const T& value() const& { return status_.OrThrow(), *value_; }
  T value() && { return status_.OrThrow(), *std::move(value_); }

  // These require ok().
  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  T operator*() && { return *std::move(value_); }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

 private:
  Status status_;
  std::optional<T> value_;
};

}  // namespace tensord

#endif  // TENSORD_CORE_STATUS_H_
