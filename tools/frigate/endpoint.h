// Serves Frigate's zmq detector protocol on one ZeroMQ endpoint. The calling thread moves the
// messages, and each connection has a thread for its Detector, so that one camera's upload or slow
// model delays no other.
#ifndef TENSORD_TOOLS_FRIGATE_ENDPOINT_H_
#define TENSORD_TOOLS_FRIGATE_ENDPOINT_H_

#include <cstdint>
#include <string>

#include "tools/frigate/detector.h"

namespace tensord::frigate {

struct EndpointOptions {
  std::string address;
  int64_t most_bytes = int64_t{256} << 20;  // Of a model or a frame.
  int most_connections = 32;
  DetectorOptions detector;
};

// Returns only on an error.
Status Serve(const EndpointOptions& options);

}  // namespace tensord::frigate

#endif  // TENSORD_TOOLS_FRIGATE_ENDPOINT_H_
