#include "proto/call_socket.h"

#include <google/protobuf/message_lite.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "proto/unix_socket.h"

namespace tensord {
namespace {

constexpr uint32_t kSmallBytes = 16 << 10;

}  // namespace

void CallSocket::Append(Frame frame, const google::protobuf::MessageLite& body) {
  frame.size = static_cast<uint32_t>(body.ByteSizeLong());
  output_.append(reinterpret_cast<const char*>(&frame), sizeof(frame));
  body.AppendToString(&output_);
}

void CallSocket::Append(Frame frame, std::string_view body) {
  frame.size = static_cast<uint32_t>(body.size());
  output_.append(reinterpret_cast<const char*>(&frame), sizeof(frame)).append(body);
}

bool CallSocket::Flush() {
  std::string_view rest = output_;
  while (!rest.empty()) {
    const ssize_t sent = send(fd_, rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (errno != EAGAIN || !AwaitSocket(fd_, POLLOUT, deadline_)) {
      break;
    }
  }
  output_.clear();
  return rest.empty();
}

bool CallSocket::Receive(char* data, size_t size) const {
  while (size > 0) {
    const ssize_t received = recv(fd_, data, size, MSG_DONTWAIT);
    if (received > 0) {
      data += received;
      size -= received;
    } else if (received == 0 || errno != EAGAIN || !AwaitInput(deadline_)) {
      return false;
    }
  }
  return true;
}

bool CallSocket::ReadHeader(Frame& frame) const {
  return Receive(reinterpret_cast<char*>(&frame), sizeof(frame));
}

bool CallSocket::ReadBody(uint32_t size, std::string_view& body) {
  for (size_t done = 0; done < size;) {
    const size_t end = std::min<size_t>(size, std::max(input_.size(), 2 * done + kSmallBytes));
    if (input_.size() < end) input_.resize(end);
    if (!Receive(input_.data() + done, end - done)) return false;
    done = end;
  }
  body = {input_.data(), size};
  return true;
}

bool CallSocket::SkipBody(uint32_t size) {
  for (std::string_view piece; size > 0; size -= piece.size()) {
    if (!ReadBody(std::min(size, kSmallBytes), piece)) return false;
  }
  return true;
}

void CallSocket::Trim() {
  for (std::string* buffer : {&input_, &output_}) {
    if (buffer->capacity() > kSmallBytes) std::string().swap(*buffer);
  }
}

bool CallSocket::AwaitInput(Time until) const { return AwaitSocket(fd_, POLLIN, until); }

bool CallSocket::has_peer_closed() const { return AwaitSocket(fd_, POLLRDHUP, {}); }

}  // namespace tensord
