// Authentication: who a caller is, and whether it may call. A local caller is known by its socket's
// peer credentials, and a remote one by a TLS certificate or a token. options.cc loads it at
// start-up. It is immutable from then on, and LocalServer's thread and the gRPC threads share it.
#ifndef TENSORD_SERVER_TRANSPORT_ACCESS_H_
#define TENSORD_SERVER_TRANSPORT_ACCESS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/status.h"
#include "server/session/caller.h"

namespace tensord {

class Access {
 public:
  // Each may be empty. All but `realtime_group` are paths of files.
  struct Options {
    std::string realtime_group;
    std::string tls_cert;
    std::string tls_key;
    std::string tls_client_ca;
    std::string token_file;
  };
  // As PEM text. All are empty without TLS.
  struct Tls {
    std::string cert;
    std::string key;
    std::string client_ca;
  };

  // Reads and checks the files. An error names the setting.
  static StatusOr<Access> Load(const Options& options);

  const Tls& tls() const { return tls_; }
  bool has_tokens() const { return !tokens_.empty(); }

  // The process at the other end of a Unix socket, as it was when it connected.
  StatusOr<Identity> Local(int socket) const;
  // `certificate` is the name in the client's verified certificate, if any, and `authorization` is
  // the HTTP header of that name. Unauthenticated if credentials are needed and neither is good.
  StatusOr<Identity> Remote(std::string_view address, const std::optional<std::string>& certificate,
                            std::string_view authorization) const;

 private:
  Status LoadTokens(const std::string& path);
  Status LoadTls(const Options& options);

  std::optional<uint32_t> realtime_group_;
  Tls tls_;
  // Names by the digests of their tokens, so that the time a comparison takes gives nothing away.
  std::map<std::string, std::string> tokens_;
};

}  // namespace tensord

#endif  // TENSORD_SERVER_TRANSPORT_ACCESS_H_
