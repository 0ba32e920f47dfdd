#include "client/target.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "absl/strings/ascii.h"
#include "core/errors.h"
#include "core/files.h"
#include "core/text.h"
#include "proto/host_port.h"
#include "proto/unix_socket.h"

namespace tensord::internal {
namespace {

StatusOr<std::string> ReadCredential(std::string path, const char* variable,
                                     const char* must_hold) {
  if (const char* value = std::getenv(variable); path.empty() && value != nullptr) path = value;
  if (path.empty()) return path;
  TD_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, int64_t{1} << 20));
  if (text.empty() || text.find(must_hold) == std::string::npos)
    return InvalidArgument("%s holds no %s", Quoted(path),
                           *must_hold != '\0' ? must_hold : "token");
  return std::string(WithoutByteOrderMark(text));
}

// The first word outside a comment, so that a line copied from the daemon's token file is accepted.
StatusOr<std::string> FirstToken(const std::string& text) {
  std::istringstream lines(text);
  std::string word;
  for (std::string rest; lines >> word && word[0] == '#'; word.clear()) std::getline(lines, rest);
  if (!word.empty() && std::ranges::all_of(word, absl::ascii_isgraph)) return word;
  return InvalidArgument("the token file must start with a token of ASCII characters");
}

}  // namespace

StatusOr<Target> Target::Parse(std::string text) {
  if (const char* variable = std::getenv("TENSORD_TARGET"); text.empty() && variable != nullptr)
    text = variable;
  if (text.empty()) text = kDefaultSocket;
  if (text.starts_with("unix:") || text.starts_with("/") || text.starts_with("./")) {
    const std::string path = text.substr(text.starts_with("unix:///") ? 7
                                         : text.starts_with("unix:")  ? 5
                                                                      : 0);
    TD_RETURN_IF_ERROR(UnixAddress(path).status());
    return Target{.socket = path};
  }
  if (!HostPort::Parse(text).ok()) {
    return InvalidArgument("the target is %s; it must be unix:PATH or HOST:PORT", Quoted(text));
  }
  return Target{.address = text};
}

Status Target::LoadCredentials(const ClientOptions& options) {
  if (address.empty()) return {};
  TD_ASSIGN_OR_RETURN(tls_ca, ReadCredential(options.tls_ca, "TENSORD_TLS_CA", "CERTIFICATE"));
  TD_ASSIGN_OR_RETURN(tls_cert,
                      ReadCredential(options.tls_cert, "TENSORD_TLS_CERT", "CERTIFICATE"));
  TD_ASSIGN_OR_RETURN(tls_key, ReadCredential(options.tls_key, "TENSORD_TLS_KEY", "PRIVATE KEY"));
  TD_ASSIGN_OR_RETURN(token, ReadCredential(options.token_file, "TENSORD_TOKEN_FILE", ""));
  if (!token.empty()) {
    TD_ASSIGN_OR_RETURN(token, FirstToken(token));
  }
  if (tls_cert.empty() != tls_key.empty() || (!tls_cert.empty() && tls_ca.empty()))
    return InvalidArgument("a client certificate needs tls-cert, tls-key and tls-ca together");
  if (!token.empty() && tls_ca.empty() && !HostPort::Parse(address)->is_loopback())
    return InvalidArgument("a token is not sent to %s without TLS; give tls-ca", Quoted(address));
  return {};
}

}  // namespace tensord::internal
