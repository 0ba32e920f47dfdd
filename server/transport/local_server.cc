#include "server/transport/local_server.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>

#include "core/errors.h"
#include "proto/unix_socket.h"
#include "server/base/log.h"

namespace tensord {
namespace {

namespace protocol = session_protocol;

UniqueFd OpenSpare() { return UniqueFd(open("/", O_PATH | O_CLOEXEC)); }

// Clients that are connected need descriptors too, to hand over buffers, and so do drivers. Linux
// gives out the lowest free number, so a high one means that few are left.
Status CheckDescriptorsLeft(const UniqueFd& newest) {
  constexpr rlim_t kReserve = 32;
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || newest.get() + kReserve < limit.rlim_cur) return {};
  return Error(StatusCode::kResourceExhausted,
               "the daemon has no descriptors to spare: its LimitNOFILE is %d", limit.rlim_cur);
}

Status SendReply(int socket, StatusCode code, const std::string& text, uint64_t value = 0,
                 int fd = -1) {
  protocol::Reply reply = {.code = static_cast<uint32_t>(code), .value = value};
  text.copy(reply.text, sizeof(reply.text) - 1);
  return SendPacket(socket, &reply, sizeof(reply), fd);
}

Status CheckRequest(const protocol::Request& request, size_t size, bool greeted) {
  if (size < offsetof(protocol::Request, kind) || request.magic != protocol::kMagic) {
    return InvalidArgument("the packet is not of tensord's session protocol");
  }
  if (request.version != protocol::kVersion) {
    return Error(StatusCode::kUnimplemented,
                 "the session protocol's version is %d; this daemon speaks %d", request.version,
                 protocol::kVersion);
  }
  if (size != sizeof(request))
    return InvalidArgument("the request has %d bytes; it must have %d", size, sizeof(request));
  if (!greeted && request.kind != protocol::Kind::kHello)
    return InvalidArgument("the first request must be a hello");
  return {};
}

}  // namespace

StatusOr<std::unique_ptr<LocalServer>> LocalServer::Start(Context context) {
  TD_ASSIGN_OR_RETURN(Poller poller, Poller::Create());
  TD_ASSIGN_OR_RETURN(Poller ring_poller, Poller::Create());
  TD_RETURN_IF_ERROR(poller.Add(context.listeners.grpc()));
  TD_RETURN_IF_ERROR(poller.Add(context.listeners.sessions()));
  for (const Listeners::Tcp& tcp : context.listeners.tcp())
    TD_RETURN_IF_ERROR(poller.Add(tcp.socket.get()));
  return std::unique_ptr<LocalServer>(
      new LocalServer(std::move(context), std::move(poller), std::move(ring_poller)));
}

LocalServer::LocalServer(Context context, Poller poller, Poller ring_poller)
    : context_(std::move(context)),
      engine_(context_.engine),
      poller_(std::move(poller)),
      rings_(engine_, std::move(ring_poller)),
      calls_(engine_, context_.grpc_connections, poller_),
      spare_(OpenSpare()),
      thread_(&LocalServer::Serve, this) {}

LocalServer::~LocalServer() {
  stopping_ = true;
  poller_.Interrupt();
  thread_.join();
  // Shut the sockets before closing the sessions, so that a client whose session is not found can
  // tell that the daemon is going.
  for (const auto& [fd, connection] : connections_) shutdown(fd, SHUT_RDWR);
  for (auto& [fd, connection] : connections_) Close(connection);
}

void LocalServer::StopAccepting() {
  poller_.Remove(context_.listeners.grpc());
  poller_.Remove(context_.listeners.sessions());
}

bool LocalServer::Responsive() {
  const bool rings = rings_.Responsive();
  return NudgeIfStuck(heartbeat_, thread_) && rings;
}

void LocalServer::Serve() {
  pthread_setname_np(pthread_self(), "tensord-local");
  while (!stopping_) {
    for (const int fd : poller_.Wait(true)) {
      const Heartbeat::Busy busy(heartbeat_);
      const std::vector<Listeners::Tcp>& all = context_.listeners.tcp();
      const auto tcp =
          std::ranges::find_if(all, [fd](const auto& each) { return each.socket.get() == fd; });
      if (fd == context_.listeners.sessions()) {
        OpenConnection();
      } else if (fd == context_.listeners.grpc() || tcp != all.end()) {
        HandOver(fd, tcp != all.end() ? tcp->protocol : Protocol::kLocalGrpc);
      } else if (const auto found = connections_.find(fd); found == connections_.end()) {
        calls_.Dispatch(fd);
      } else if (!HandlePacket(found->second)) {
        Close(found->second);
        connections_.erase(found);
      }
    }
  }
}

UniqueFd LocalServer::Accept(int listener) {
  UniqueFd socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket.valid() && (errno == EMFILE || errno == ENFILE)) {
    // Left in the queue, the connection would wake this thread without end.
    spare_ = UniqueFd();
    { const UniqueFd refused(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)); }
    spare_ = OpenSpare();
  }
  return socket;
}

StatusOr<Account::Lease> LocalServer::Admit(const UniqueFd& socket, Account& account) {
  const auto admit = [&]() -> StatusOr<Account::Lease> {
    TD_RETURN_IF_ERROR(CheckDescriptorsLeft(socket));
    if (account.IsFull(Resource::kConnections)) context_.grpc_connections.Prune();
    return account.Take(Resource::kConnections, 1);
  };
  StatusOr<Account::Lease> lease = admit();
  if (!lease.ok())
    LogSparingly(Severity::kWarning, "refused a connection: " + lease.status().message());
  return lease;
}

void LocalServer::HandOver(int listener, Protocol spoken) {
  UniqueFd socket = Accept(listener);
  if (!socket.valid()) return;
  std::optional<Caller> caller;
  const bool remote = spoken != Protocol::kLocalGrpc;
  if (!remote) {
    const StatusOr<Identity> identity = context_.access.Local(socket.get());
    if (!identity.ok()) return;
    caller = engine_.CallerOf(*identity);
    RefuseDescriptors(socket.get());
  }
  const std::shared_ptr<Account> account =
      caller ? caller->account : engine_.quotas().AccountOf(kAnonymousUser);
  if (remote) {
    const Limit limit = engine_.quotas().limits().of(Resource::kConnections);
    const Status room = context_.grpc_connections.MakeRoomFor(
        socket.get(), limit.alone(), [&] { return account->IsFull(Resource::kConnections); });
    if (!room.ok())
      return LogSparingly(Severity::kWarning, "refused a connection: " + room.message());
  }
  StatusOr<Account::Lease> lease = Admit(socket, *account);
  if (!lease.ok()) return;
  context_.grpc_connections.Add(socket.get(), std::move(caller), *std::move(lease));
  context_.adopt(std::move(socket), spoken);
}

void LocalServer::OpenConnection() {
  UniqueFd socket = Accept(context_.listeners.sessions());
  const int fd = socket.get();
  const StatusOr<Identity> identity = context_.access.Local(fd);
  if (!identity.ok()) return;
  // A connection counts against the quota from now, even if it never says anything.
  Caller caller = engine_.CallerOf(*identity);
  StatusOr<Account::Lease> lease = Admit(socket, *caller.account);
  if (!lease.ok()) {
    (void)SendReply(fd, lease.status().code(), lease.status().message());
  } else if (poller_.Add(fd).ok()) {
    connections_[fd] = {std::move(socket),
                        engine_.OpenSession(std::move(caller), *std::move(lease))};
  }
}

bool LocalServer::HandlePacket(Connection& connection) {
  const int socket = connection.socket.get();
  protocol::Request request;
  const StatusOr<Packet> packet = ReceivePacket(socket, &request, sizeof(request));
  if (!packet.ok() || packet->size == 0) return false;
  if (const Status status = CheckRequest(request, packet->size, connection.greeted); !status.ok()) {
    (void)SendReply(socket, status.code(), status.message());
    return false;
  }
  // A client that does not read its replies fills the socket, and is then dropped.
  const StatusOr<Answer> answer = Handle(connection, request, packet->fd);
  if (!answer.ok())
    return SendReply(socket, answer.status().code(), answer.status().message()).ok();
  return SendReply(socket, StatusCode::kOk, answer->text, answer->value, answer->fd.get()).ok();
}

StatusOr<LocalServer::Answer> LocalServer::Handle(Connection& connection,
                                                  const protocol::Request& request,
                                                  const UniqueFd& fd) {
  Session& session = *connection.session;
  switch (request.kind) {
    case protocol::Kind::kHello: {
      connection.greeted = true;
      const Limit quota = engine_.quotas().limits().of(Resource::kMappedBytes);
      return Answer{.value = static_cast<uint64_t>(quota.alone()), .text = session.token()};
    }
    case protocol::Kind::kReserveBuffer: {
      TD_ASSIGN_OR_RETURN(const uint64_t id, session.ReserveBuffer(request.value));
      return Answer{.value = id};
    }
    case protocol::Kind::kAddBuffer: {
      if (!fd.valid())
        return InvalidArgument(
            "buffer: no descriptor arrived with the request, or the daemon has run out of them");
      TD_ASSIGN_OR_RETURN(const uint64_t id, session.AddBuffer(fd.get(), request.value));
      return Answer{.value = id};
    }
    case protocol::Kind::kReleaseBuffer:
      TD_RETURN_IF_ERROR(session.ReleaseBuffer(request.value));
      return Answer();
    case protocol::Kind::kAttachRing: {
      if (connection.ring != nullptr)
        return Status(StatusCode::kAlreadyExists, "ring: the session has one already");
      TD_ASSIGN_OR_RETURN(const Buffer buffer, session.FindBuffer(request.value));
      TD_ASSIGN_OR_RETURN(RingServer::Attached attached, rings_.Attach(connection.session, buffer));
      if (const Status spare = CheckDescriptorsLeft(attached.doorbell); !spare.ok()) {
        rings_.Detach(*attached.ring);
        return spare;
      }
      connection.ring = std::move(attached.ring);
      return Answer{.fd = std::move(attached.doorbell)};
    }
    case protocol::Kind::kOpenCallSocket:
      return OpenCallSocket(connection);
    case protocol::Kind::kCancel: {
      const std::shared_ptr<Job> job = session.FindJob(request.value);
      if (job != nullptr) engine_.scheduler().Cancel(*job);
      return Answer{.value = job != nullptr};
    }
  }
  return Error(StatusCode::kUnimplemented, "the request's kind is %d; it must be from 1 to 7",
               static_cast<uint32_t>(request.kind));
}

StatusOr<LocalServer::Answer> LocalServer::OpenCallSocket(Connection& connection) {
  bool lasts = true;
  std::erase_if(connection.call_sockets, [&](const auto& weak) {
    const auto open = weak.lock();
    lasts = lasts && (open == nullptr || !open->lasts);
    return open == nullptr;
  });
  const Caller caller = connection.session->caller();
  TD_ASSIGN_OR_RETURN(Account::Lease lease, lasts ? Admit(connection.socket, *caller.account)
                                                  : caller.account->Take(Resource::kGrpcCalls, 1));
  TD_ASSIGN_OR_RETURN(CallServer::Opened opened, calls_.Open(caller, std::move(lease), lasts));
  if (lasts) TD_RETURN_IF_ERROR(CheckDescriptorsLeft(opened.client_end));
  connection.call_sockets.push_back(std::move(opened.socket));
  return Answer{.value = lasts, .fd = std::move(opened.client_end)};
}

void LocalServer::Close(Connection& connection) {
  for (const auto& weak : connection.call_sockets) {
    if (const auto socket = weak.lock()) CallServer::Close(*socket);
  }
  if (connection.ring != nullptr) rings_.Detach(*connection.ring);
  engine_.CloseSession(*connection.session);
}

}  // namespace tensord
