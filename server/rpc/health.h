#pragma once

#include <mutex>
#include <set>
#include <string>

#include "absl/base/thread_annotations.h"
#include "health.pb.h"
#include "server/rpc/guarded_service.h"

namespace recmeter::server {

// gRPC's standard health service, for the whole daemon ("") and for RecmeterService. Thread-safe.
//
// Check needs no token, so what it costs is bounded more tightly than gRPC's own implementation can.
class Health final : public GuardedService {
 public:
  explicit Health(ErrorCounts& failures);

  // For good.
  void StopServing();

 private:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;
  class CheckCall;
  class WatchCall;

  grpc::ServerBidiReactor<Received<Request>, Response>* Check(Context* context);
  grpc::ServerWriteReactor<Response>* Watch(Context* context, const Request* request);
  Response::ServingStatus StatusOf(const std::string& service) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  std::mutex mu_;
  bool serving_ ABSL_GUARDED_BY(mu_) = true;
  std::set<WatchCall*> watchers_ ABSL_GUARDED_BY(mu_);
};

}  // namespace recmeter::server
