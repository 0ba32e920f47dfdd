#include "server/transport/access.h"

#include <grp.h>
#include <openssl/pem.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/errors.h"
#include "core/files.h"
#include "core/text.h"
#include "kernels/base/digest.h"

namespace tensord {
namespace {

constexpr int64_t kLargestFile = int64_t{1} << 20;
constexpr size_t kShortestToken = 16;

StatusOr<std::string> ReadSetting(const char* setting, const std::string& path) {
  if (path.empty()) return std::string();
  const StatusOr<std::string> text = ReadFile(path, kLargestFile);
  if (!text.ok()) return text.status().In(setting);
  return std::string(WithoutByteOrderMark(*text));
}

template <typename T, void (*kFree)(T*)>
std::shared_ptr<T> ParsePem(const std::string& text,
                            T* (*read)(BIO*, T**, pem_password_cb*, void*)) {
  const std::shared_ptr<BIO> source(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())),
                                    BIO_free);
  const auto no_password = [](char*, int, int, void*) { return 0; };
  return {read(source.get(), nullptr, no_password, nullptr), kFree};
}

bool IsInGroup(int socket, const ucred& peer, gid_t group) {
  std::vector<gid_t> groups(64);
  auto size = static_cast<socklen_t>(groups.size() * sizeof(gid_t));
  while (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) {
    if (errno != ERANGE) return peer.gid == group;
    groups.resize(size / sizeof(gid_t));
  }
  groups.resize(size / sizeof(gid_t));
  return peer.gid == group || std::ranges::count(groups, group) > 0;
}

}  // namespace

StatusOr<Access> Access::Load(const Options& options) {
  Access access;
  if (const std::string& name = options.realtime_group; !name.empty()) {
    const group* found = getgrnam(name.c_str());
    uint32_t id = found != nullptr ? found->gr_gid : 0;
    if (found == nullptr && !absl::SimpleAtoi(name, &id))
      return InvalidArgument("realtime-group: there is no group %s", Quoted(name));
    access.realtime_group_ = id;
  }
  TD_RETURN_IF_ERROR(access.LoadTls(options));
  if (!options.token_file.empty()) TD_RETURN_IF_ERROR(access.LoadTokens(options.token_file));
  return access;
}

Status Access::LoadTls(const Options& options) {
  if (options.tls_cert.empty() && options.tls_key.empty() && options.tls_client_ca.empty())
    return {};
  if (options.tls_cert.empty() || options.tls_key.empty())
    return InvalidArgument("TLS needs both tls-cert and tls-key");
  TD_ASSIGN_OR_RETURN(tls_.cert, ReadSetting("tls-cert", options.tls_cert));
  TD_ASSIGN_OR_RETURN(tls_.key, ReadSetting("tls-key", options.tls_key));
  TD_ASSIGN_OR_RETURN(tls_.client_ca, ReadSetting("tls-client-ca", options.tls_client_ca));
  // gRPC would accept anything here, and then fail each handshake.
  const auto cert = ParsePem<X509, X509_free>(tls_.cert, PEM_read_bio_X509);
  const auto key = ParsePem<EVP_PKEY, EVP_PKEY_free>(tls_.key, PEM_read_bio_PrivateKey);
  if (cert == nullptr)
    return InvalidArgument("tls-cert: %s holds no PEM certificate", Quoted(options.tls_cert));
  if (key == nullptr || X509_check_private_key(cert.get(), key.get()) != 1) {
    return InvalidArgument("tls-key: %s is not the certificate's key, in PEM and with no password",
                           Quoted(options.tls_key));
  }
  if (!options.tls_client_ca.empty() &&
      ParsePem<X509, X509_free>(tls_.client_ca, PEM_read_bio_X509) == nullptr) {
    return InvalidArgument("tls-client-ca: %s holds no PEM certificate",
                           Quoted(options.tls_client_ca));
  }
  return {};
}

Status Access::LoadTokens(const std::string& path) {
  TD_ASSIGN_OR_RETURN(const std::string text, ReadSetting("token-file", path));
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (words.empty() || words[0].starts_with('#')) continue;
    if (words.size() > 2 || words[0].size() < kShortestToken ||
        !std::ranges::all_of(words[0], absl::ascii_isgraph)) {
      return InvalidArgument(
          "token-file: line %d of %s must be a token of at least %d ASCII characters, and then "
          "perhaps a name",
          number, Quoted(path), kShortestToken);
    }
    tokens_[Digest({words[0]})] =
        words.size() == 2 ? words[1] : absl::StrFormat("token %d", number);
  }
  return has_tokens() ? Status() : InvalidArgument("token-file: %s holds no token", Quoted(path));
}

StatusOr<Identity> Access::Local(int socket) const {
  ucred peer = {};
  socklen_t size = sizeof(peer);
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    return SystemError("cannot tell who is calling");
  const StatusOr<std::string> command = ReadFile(absl::StrFormat("/proc/%d/comm", peer.pid), 256);
  return Identity{
      .client = {peer.uid, static_cast<uint64_t>(peer.pid)},
      .name = command.ok() ? command->substr(0, command->size() - 1) : "unknown",
      .may_use_realtime = peer.uid == 0 || peer.uid == geteuid() ||
                          (realtime_group_ && IsInGroup(socket, peer, *realtime_group_))};
}

StatusOr<Identity> Access::Remote(std::string_view address,
                                  const std::optional<std::string>& certificate,
                                  std::string_view authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  const bool bearer = absl::StartsWithIgnoreCase(std::string(authorization), std::string(kScheme));
  const auto token =
      bearer ? tokens_.find(Digest({authorization.substr(kScheme.size())})) : tokens_.end();
  Identity identity = {{kAnonymousUser, std::hash<std::string_view>()(address)},
                       std::string(address)};
  if (certificate || token != tokens_.end()) {
    const std::string& name = certificate ? *certificate : token->second;
    const std::string digest = Digest({certificate ? "certificate" : "token", name});
    identity.client.user = std::stoull(digest.substr(0, 16), nullptr, 16) | uint64_t{1} << 63;
    identity.name = name + "@" + identity.name;
  } else if (has_tokens() || !tls_.client_ca.empty()) {
    return Status(StatusCode::kUnauthenticated,
                  bearer ? "the token is not one of those in the daemon's token-file"
                         : "the daemon needs a token or a client certificate, and none was given");
  }
  return identity;
}

}  // namespace tensord
