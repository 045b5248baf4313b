#include "server/app/daemon.h"

#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/access/access.h"
#include "server/access/address.h"
#include "server/access/listener.h"
#include "server/base/log.h"
#include "server/base/names.h"
#include "server/exporter/exporter.h"
#include "server/history/history.h"
#include "server/rpc/health.h"
#include "server/rpc/history_codec.h"
#include "server/rpc/reflection.h"
#include "server/rpc/service.h"
#include "server/rpc/transport_memory.h"
#include "server/run/registry.h"

namespace recmeter::server {
namespace {

constexpr std::chrono::milliseconds kStopGrace(500);
constexpr int kSpareSixteenths = 2;  // Of the descriptors, for files and scrapes.

void Configure(grpc::ServerBuilder& builder, const Limits& limits) {
  builder.SetMaxReceiveMessageSize(static_cast<int>(limits.message_bytes));
  // gRPC would inflate a message in full before it applies that limit, even one whose call it has refused.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  if (limits.host_memory_bytes > 0) {
    // Otherwise gRPC takes in up to 32 MiB ahead of each stream's reads, and no limit sees those.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 2 << 20);
  }
  // Clients may ping every 10 seconds, also while they have no call.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
  // The daemon's own pings free the streams of a host that has vanished.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 300'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPeerTimeoutMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
}

absl::Status CheckAddress(const DaemonOptions& options) {
  RECMETER_ASSIGN_OR_RETURN(const FreeAddress address, FreeAddress::Claim(options.listen, "--listen"));
  return address.reachable_from_other_hosts() ? CheckExposure(options.access, options.listen) : absl::OkStatus();
}

absl::StatusOr<FreeAddress> ClaimMetricsAddress(const DaemonOptions& options) {
  RECMETER_ASSIGN_OR_RETURN(FreeAddress address, FreeAddress::Claim(options.metrics_listen, "--metrics-listen"));
  RECMETER_RETURN_IF_ERROR(Exporter::CheckAddress(address));
  if (address.reachable_from_other_hosts()) {
    RECMETER_RETURN_IF_ERROR(CheckMetricsExposure(options.access, options.metrics_listen));
  }
  return address;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(const DaemonOptions& options) {
  // A bad address, file or folder should not have to wait for the devices to start.
  std::unique_ptr<Daemon> daemon(new Daemon);
  RECMETER_ASSIGN_OR_RETURN(daemon->gate_, Gate::Load(options.access));
  RECMETER_ASSIGN_OR_RETURN(const std::optional<TlsFiles> tls, TlsFiles::Read(options.access));
  RECMETER_RETURN_IF_ERROR(CheckAddress(options));
  std::optional<FreeAddress> metrics_address;
  if (!options.metrics_listen.empty()) {
    RECMETER_ASSIGN_OR_RETURN(metrics_address, ClaimMetricsAddress(options));
  }
  std::string history_path;
  if (!options.storage.data_dir.empty()) {
    RECMETER_ASSIGN_OR_RETURN(daemon->folder_, DataFolder::Open(options.storage));
    history_path = options.storage.data_dir + "/history.sqlite";
  }
  daemon->history_ = std::make_unique<History>(history_path, options.history, EncodeForHistory);
  const FaultHandler on_fault = [self = daemon.get(), tell = options.on_fault](const absl::Status& fault) {
    Log(LogLevel::kError, "device fault: " + std::string(fault.message()));
    self->StopServing();
    if (tell) tell(fault);
  };
  RECMETER_ASSIGN_OR_RETURN(std::vector<std::unique_ptr<Runtime>> runtimes, options.start_runtimes(on_fault));
  daemon->registry_ =
      std::make_unique<Registry>(std::move(runtimes), options.limits, daemon->folder_.get(), daemon->history_.get());
  RECMETER_RETURN_IF_ERROR(daemon->registry_->Recover());
  daemon->history_->Start(*daemon->registry_);
  if (metrics_address) {
    RECMETER_ASSIGN_OR_RETURN(
        daemon->exporter_, Exporter::Start(*metrics_address, tls, *daemon->gate_, *daemon->registry_, *daemon->history_,
                                           daemon->folder_.get()));
  }
  daemon->transport_memory_ = std::make_unique<TransportMemory>(options.limits.message_bytes);
  daemon->service_ = CreateService(*daemon->registry_, *daemon->history_, *daemon->transport_memory_, *daemon->gate_);
  RECMETER_RETURN_IF_ERROR(daemon->Listen(options.listen, CreateCredentials(tls, daemon->gate_)));
  return daemon;
}

Daemon::Daemon() = default;

Daemon::~Daemon() {
  StopServing();
  if (registry_) registry_->Stop();
  if (history_) history_->Stop();
  listener_.reset();
  std::unique_lock lock(mu_);
  const std::unique_ptr<grpc::Server> server = std::move(server_);
  lock.unlock();
  if (server) server->Shutdown(std::chrono::system_clock::now() + kStopGrace);
}

absl::Status Daemon::Listen(const std::string& address, const std::shared_ptr<grpc::ServerCredentials>& credentials) {
  RECMETER_ASSIGN_OR_RETURN(const FreeAddress free_address, FreeAddress::Claim(address, "--listen"));
  grpc::ServerBuilder builder;
  Configure(builder, registry_->limits());
  builder.SetResourceQuota(transport_memory_->quota());
  using Acceptor = grpc::experimental::ExternalConnectionAcceptor;
  const std::shared_ptr<Acceptor> acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials);
  builder.RegisterService(service_.get());
  reflection_ = CreateReflection(registry_->counters().failed_calls);
  builder.RegisterService(reflection_.get());

  const std::lock_guard lock(mu_);
  if (stopped_serving_) return absl::UnavailableError("a device failed while the daemon was starting");
  health_ = std::make_unique<Health>(registry_->counters().failed_calls);
  builder.RegisterService(health_.get());
  server_ = builder.BuildAndStart();
  if (!server_) return absl::UnavailableError("gRPC could not start its server");
  const auto accept = [this, acceptor](int connection) {
    // A new descriptor has the lowest number that is free, so the highest so far bounds how many are open.
    transport_memory_->MakeRoomForConnections(connection);
    Acceptor::NewConnectionParameters parameters;
    parameters.fd = connection;
    parameters.listener_fd = connection;  // Newer releases of gRPC refuse a negative one, but only pass it on.
    acceptor->HandleNewConnection(&parameters);
  };
  absl::StatusOr<std::unique_ptr<Listener>> listener = Listener::Start(free_address, kSpareSixteenths, accept);
  if (!listener.ok()) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", Quote(address), ": ", listener.status().message()));
  }
  listener_ = *std::move(listener);
  address_ = free_address.Bound(listener_->port());
  return absl::OkStatus();
}

void Daemon::StopServing() {
  const std::lock_guard lock(mu_);
  stopped_serving_ = true;
  if (health_) health_->StopServing();
}

}  // namespace recmeter::server
