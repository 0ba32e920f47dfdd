#include "tools/frigate/endpoint.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <thread>
#include <zmq.hpp>
#include <zmq_addon.hpp>

#include "core/errors.h"
#include "core/files.h"
#include "core/mutex.h"
#include "core/text.h"

namespace tensord::frigate {
namespace {

using Clock = std::chrono::steady_clock;
using Message = std::vector<zmq::message_t>;

// Frigate reconnects after each timeout. Until it has, the old connection keeps the model's plans
// in the daemon.
constexpr auto kLinger = std::chrono::seconds(10);
constexpr auto kReportPeriod = std::chrono::seconds(5);
constexpr const char* kMonitor = "inproc://monitor";

// One peer, and the thread that answers it. It has at most one request at a time.
class Connection {
 public:
  // `wake` is an eventfd, which is signalled when a reply is ready.
  Connection(std::string peer, int fd, const DetectorOptions& options, int wake)
      : peer(std::move(peer)), fd(fd), thread_(&Connection::Work, this, options, wake) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    {
      const MutexLock lock(mutex_);
      is_ending_ = true;
      changed_.NotifyAll();
    }
    thread_.join();
  }

  // Drops the request if the last one has yet to be answered, as a REQ socket never lets happen.
  void Give(Message request) {
    const MutexLock lock(mutex_);
    if (is_busy_) return;
    is_busy_ = true;
    request_ = std::move(request);
    received_ = Clock::now();
    changed_.NotifyAll();
  }
  std::optional<std::string> TakeReply() {
    const MutexLock lock(mutex_);
    return std::exchange(reply_, std::nullopt);
  }
  bool is_busy() {
    const MutexLock lock(mutex_);
    return is_busy_;
  }

  const std::string peer;  // ZeroMQ's routing id.
  const int fd;
  Clock::time_point closed = Clock::time_point::max();

 private:
  void Work(const DetectorOptions& options, int wake) {
    Detector detector(options);
    while (true) {
      Message request;
      Clock::time_point received;
      {
        const MutexLock lock(mutex_);
        while (!is_busy_ && !is_ending_) changed_.Wait(mutex_);
        if (is_ending_) return;
        request = std::move(request_);
        received = received_;
      }
      std::vector<std::string_view> parts;
      for (const zmq::message_t& part : request) parts.push_back(part.to_string_view());
      std::optional<std::string> reply = detector.Answer(parts, received);
      const MutexLock lock(mutex_);
      reply_ = std::move(reply);
      is_busy_ = false;
      eventfd_write(wake, 1);
    }
  }

  Mutex mutex_;
  Condition changed_;
  bool is_busy_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_ending_ ABSL_GUARDED_BY(mutex_) = false;
  Message request_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point received_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::string> reply_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

class Endpoint {
 public:
  explicit Endpoint(const EndpointOptions& options) : options_(options) {
    router_.set(zmq::sockopt::maxmsgsize, options.most_bytes);
    router_.set(zmq::sockopt::rcvhwm, 2);
    router_.set(zmq::sockopt::router_mandatory, true);
    router_.set(zmq::sockopt::linger, 0);
    if (zmq_socket_monitor(router_.handle(), kMonitor, ZMQ_EVENT_DISCONNECTED) != 0)
      throw zmq::error_t();
    monitor_.set(zmq::sockopt::rcvhwm, 0);
    monitor_.connect(kMonitor);
    router_.bind(options.address);
    absl::FPrintF(stderr, "tensord-frigate: serving on %s\n",
                  Printable(router_.get(zmq::sockopt::last_endpoint)));
  }

  [[noreturn]] void Serve() {
    for (Clock::time_point report = Clock::now();;) {
      zmq::pollitem_t items[] = {{router_.handle(), 0, ZMQ_POLLIN, 0},
                                 {monitor_.handle(), 0, ZMQ_POLLIN, 0},
                                 {nullptr, wake_.get(), ZMQ_POLLIN, 0}};
      const long wait = connections_.empty() ? -1 : 1000;
      if (zmq_poll(items, std::size(items), wait) < 0 && zmq_errno() != EINTR) throw zmq::error_t();
      eventfd_t count = 0;
      eventfd_read(wake_.get(), &count);
      Message request;
      (void)zmq::recv_multipart(router_, std::back_inserter(request), zmq::recv_flags::dontwait);
      // Before the request is taken, since its descriptor may have been a closed connection's.
      NoteClosed();
      Take(std::move(request));
      for (Connection& connection : connections_) {
        const std::optional<std::string> reply = connection.TakeReply();
        if (reply && !Send(connection.peer, *reply))
          connection.closed = std::min(connection.closed, Clock::now());
      }
      connections_.remove_if(
          [](Connection& each) { return each.closed < Clock::now() - kLinger && !each.is_busy(); });
      if (Clock::now() >= report && ReportMisses()) report = Clock::now() + kReportPeriod;
    }
  }

 private:
  void NoteClosed() {
    // An event's first part is its number in 16 bits, and then the descriptor.
    for (Message event;
         zmq::recv_multipart(monitor_, std::back_inserter(event), zmq::recv_flags::dontwait);
         event.clear()) {
      int32_t fd = 0;
      std::memcpy(&fd, event[0].data<char>() + sizeof(uint16_t), sizeof(fd));
      for (Connection& connection : connections_) {
        if (connection.fd == fd) connection.closed = std::min(connection.closed, Clock::now());
      }
    }
  }

  // A request is a routing id, an empty part, and then its own parts.
  void Take(Message request) {
    if (request.size() < 3 || !request[1].empty()) return;
    const std::string peer = request[0].to_string();
    const int fd = request[2].get(ZMQ_SRCFD);
    request.erase(request.begin(), request.begin() + 2);
    const auto is_open = [](const Connection& each) {
      return each.closed == Clock::time_point::max();
    };
    auto own = std::ranges::find_if(
        connections_, [&](const Connection& each) { return each.peer == peer && is_open(each); });
    if (own == connections_.end()) {
      if (std::ssize(connections_) >= options_.most_connections) {
        const auto spare = std::ranges::find_if(
            connections_, [&](Connection& each) { return !is_open(each) && !each.is_busy(); });
        if (spare == connections_.end()) {
          Send(peer, Refuse(InvalidArgument("--max-connections is %d, and all are in use",
                                            options_.most_connections)));
          return;
        }
        connections_.erase(spare);
      }
      own = connections_.emplace(connections_.end(), peer, fd, options_.detector, wake_.get());
    }
    own->Give(std::move(request));
  }

  // False if the peer has gone. The reply is dropped if the peer reads none.
  bool Send(const std::string& peer, const std::string& reply) {
    const std::array<zmq::const_buffer, 3> parts = {zmq::buffer(peer), {}, zmq::buffer(reply)};
    try {
      (void)zmq::send_multipart(router_, parts, zmq::send_flags::dontwait);
      return true;
    } catch (const zmq::error_t& error) {
      if (error.num() != EHOSTUNREACH) throw;
      return false;
    }
  }

  const EndpointOptions options_;
  const UniqueFd wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  zmq::context_t context_;
  zmq::socket_t router_{context_, zmq::socket_type::router};
  zmq::socket_t monitor_{context_, zmq::socket_type::pair};
  std::list<Connection> connections_;
};

}  // namespace

Status Serve(const EndpointOptions& options) {
  try {
    Endpoint(options).Serve();
  } catch (const zmq::error_t& error) {
    return Error(StatusCode::kUnavailable, "cannot serve on %s: %s", Quoted(options.address),
                 error.what());
  }
}

}  // namespace tensord::frigate
