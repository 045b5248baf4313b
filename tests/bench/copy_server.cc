// The floor for ingest: a gRPC server of the same protocol that copies each batch into a buffer and computes nothing.
// It prints its address, and stops when its standard input closes.

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <chrono>
#include <iostream>
#include <string>

#include "recmeter/v1/service.grpc.pb.h"
#include "server/base/allocator.h"

namespace recmeter::bench {
namespace {

constexpr int kMessageBytes = 64 << 20;
constexpr const char* kRunId = "copy";

// Its runs share one count of rows. A batch is a step.
class CopyService final : public v1::RecmeterService::Service {
 public:
  grpc::Status OpenRun(grpc::ServerContext* /*context*/, const v1::OpenRunRequest* request,
                       v1::OpenRunResponse* response) override {
    response->mutable_run()->set_name(request->run());
    *response->mutable_run()->mutable_config() = request->config();
    response->mutable_run()->set_run_id(kRunId);
    rows_ = 0;
    steps_ = 0;
    return grpc::Status::OK;
  }

  grpc::Status StartRun(grpc::ServerContext* /*context*/, const v1::StartRunRequest* /*request*/,
                        v1::StartRunResponse* response) override {
    response->set_run_id(kRunId);
    response->set_attempt(1);
    rows_ = 0;
    steps_ = 0;
    return grpc::Status::OK;
  }

  grpc::Status GetSnapshot(grpc::ServerContext* /*context*/, const v1::GetSnapshotRequest* request,
                           v1::GetSnapshotResponse* response) override {
    for (int64_t steps = steps_; steps < request->wait().step(); steps = steps_) steps_.wait(steps);
    response->mutable_snapshot()->set_rows(rows_);
    return grpc::Status::OK;
  }

  grpc::Status StreamBatches(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<v1::StreamBatchesResponse, v1::StreamBatchesRequest>* stream) override {
    v1::StreamBatchesRequest request;
    v1::StreamBatchesResponse response;
    response.mutable_joined()->set_run_id(kRunId);
    response.mutable_joined()->set_attempt(1);
    response.mutable_joined()->set_max_message_bytes(kMessageBytes);
    response.mutable_joined()->set_max_batch_bytes(kMessageBytes / 2);
    if (!stream->Read(&request) || !stream->Write(response)) return grpc::Status::CANCELLED;

    v1::Acknowledgement& acknowledgement = *response.mutable_acknowledgement();
    std::string buffer;
    while (stream->Read(&request)) {
      if (request.has_batch()) {
        Copy(request.batch(), buffer);
        acknowledgement.set_accepted_through(request.batch().sequence());
        acknowledgement.set_durable_through(request.batch().sequence());
      } else {
        acknowledgement.set_progress_count(acknowledgement.progress_count() + 1);
      }
      stream->Write(response);
    }
    return grpc::Status::OK;
  }

 private:
  void Copy(const v1::Batch& batch, std::string& buffer) {
    buffer.assign(batch.grouping_keys().data());
    for (const v1::TaskColumns& task : batch.tasks()) {
      buffer.append(task.predictions().data()).append(task.labels().data()).append(task.weights().data());
    }
    rows_ += batch.rows();
    ++steps_;
    steps_.notify_all();
  }

  std::atomic<int64_t> rows_ = 0;
  std::atomic<int64_t> steps_ = 0;
};

int Main() {
  server::KeepFreedMessageMemory();
  CopyService service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.SetMaxReceiveMessageSize(kMessageBytes);
  builder.RegisterService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return 1;
  std::cout << "127.0.0.1:" << port << "\n" << std::flush;
  std::cin.get();
  server->Shutdown(std::chrono::system_clock::now());
  return 0;
}

}  // namespace
}  // namespace recmeter::bench

int main() { return recmeter::bench::Main(); }
