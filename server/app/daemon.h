#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/access/options.h"
#include "server/base/limits.h"
#include "server/history/options.h"
#include "server/storage/data_folder.h"
#include "server/worker/runtime.h"

namespace grpc {
class Server;
class ServerCredentials;
class Service;
}  // namespace grpc

namespace recmeter::server {

class Exporter;
class Gate;
class Health;
class History;
class Listener;
class Registry;
class TransportMemory;

struct DaemonOptions {
  std::string listen;
  std::string metrics_listen;  // Empty means no Prometheus endpoint.
  Limits limits;
  StorageOptions storage;
  HistoryOptions history;
  AccessOptions access;
  std::function<absl::StatusOr<std::vector<std::unique_ptr<Runtime>>>(const FaultHandler&)> start_runtimes;
  // Optional. By then health is NOT_SERVING, and the daemon should be destroyed.
  FaultHandler on_fault;
};

// The service, with health and reflection, on one address, and the metrics on another.
class Daemon {
 public:
  // It has recovered its runs and is serving once this returns.
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(const DaemonOptions& options);

  // Ends every call with UNAVAILABLE, and waits only briefly for clients to take that in.
  ~Daemon();

  // HOST:PORT or unix:PATH.
  const std::string& address() const { return address_; }

 private:
  Daemon();

  absl::Status Listen(const std::string& address, const std::shared_ptr<grpc::ServerCredentials>& credentials);
  void StopServing();

  std::string address_;
  std::mutex mu_;
  bool stopped_serving_ ABSL_GUARDED_BY(mu_) = false;
  std::shared_ptr<Gate> gate_;
  std::unique_ptr<DataFolder> folder_;
  std::unique_ptr<History> history_;
  std::unique_ptr<Registry> registry_;
  std::unique_ptr<Exporter> exporter_;
  std::unique_ptr<TransportMemory> transport_memory_;
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Service> reflection_;
  std::unique_ptr<Health> health_ ABSL_GUARDED_BY(mu_);
  std::unique_ptr<grpc::Server> server_ ABSL_GUARDED_BY(mu_);
  std::unique_ptr<Listener> listener_;
};

}  // namespace recmeter::server
