// Helpers that make a Status from a format string or from errno, and macros that return an error to
// the caller. Every layer uses them, from any thread. They are apart from status.h because they
// need abseil, which the client library's public headers must not include.
#ifndef TENSORD_CORE_ERRORS_H_
#define TENSORD_CORE_ERRORS_H_

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/status.h"

namespace tensord {

template <typename... Args>
Status Error(StatusCode code, const absl::FormatSpec<Args...>& format, const Args&... args) {
  return Status(code, absl::StrFormat(format, args...));
}

template <typename... Args>
Status InvalidArgument(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return Status(StatusCode::kInvalidArgument, absl::StrFormat(format, args...));
}

// "`what`: " and the text of `error`, with the nearest status code.
inline Status SystemError(std::string_view what, int error = errno) {
  StatusCode code = StatusCode::kUnavailable;
  if (error == ENOENT) code = StatusCode::kNotFound;
  if (error == EACCES || error == EPERM) code = StatusCode::kPermissionDenied;
  if (error == ENOMEM || error == ENOSPC || error == EMFILE || error == ENFILE) {
    code = StatusCode::kResourceExhausted;
  }
  return Status(code, std::generic_category().message(error)).In(what);
}

}  // namespace tensord

#define TD_CONCAT_INNER(a, b) a##b
#define TD_CONCAT(a, b) TD_CONCAT_INNER(a, b)

#define TD_RETURN_IF_ERROR(...)                                                         \
  do {                                                                                  \
    if (::tensord::Status td_status = (__VA_ARGS__); !td_status.ok()) return td_status; \
  } while (false)

#define TD_ASSIGN_OR_RETURN_INNER(result, target, ...) \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return result.status();            \
  target = *std::move(result)

// Declares or assigns `target` from a StatusOr, or returns its error.
#define TD_ASSIGN_OR_RETURN(target, ...) \
  TD_ASSIGN_OR_RETURN_INNER(TD_CONCAT(td_result_, __LINE__), target, __VA_ARGS__)

#endif  // TENSORD_CORE_ERRORS_H_
