#include "client/core/channel.h"

#include "absl/synchronization/mutex.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/wrappers.pb.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/codegen/proto_utils.h"

namespace recmeter::client {

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
#ifdef NDEBUG
  // Abseil's own default, which Debian's build lacks. The check takes a process-wide lock for each of gRPC's locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
#endif
  const auto max_delay_ms = static_cast<int>(absl::ToInt64Milliseconds(kMaxReconnectDelay));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // Clusters set http_proxy to reach the internet, and such a proxy cannot reach the daemon.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Writers resend by sequence number, so gRPC need not keep copies for retries of its own.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, max_delay_ms);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, max_delay_ms);
  // Pings find a connection that died in silence. The daemon allows one every 10 seconds.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

HealthAnswer AskHealth(const std::shared_ptr<grpc::Channel>& channel, grpc::ClientContext& context) {
  // These two have the wire form of grpc.health.v1's messages. A second copy of those would clash with one that the
  // program links already.
  using google::protobuf::Empty;
  using google::protobuf::Int32Value;
  constexpr int kServing = 1;

  grpc::CompletionQueue queue;
  Int32Value answer;
  grpc::Status status;
  const auto call = grpc::TemplatedGenericStub<Empty, Int32Value>(channel).PrepareUnaryCall(
      &context, "/grpc.health.v1.Health/Check", Empty(), &queue);
  call->StartCall();
  call->Finish(&answer, &status, /*tag=*/&status);
  void* tag = nullptr;
  bool finished = false;
  queue.Next(&tag, &finished);
  return {.status = status, .is_serving = answer.value() == kServing};
}

}  // namespace recmeter::client
