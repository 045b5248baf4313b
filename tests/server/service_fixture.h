#pragma once

// The real service in this process, reached through generated stubs on a loopback port.

#include <gmock/gmock.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <string_view>

#include "recmeter/v1/service.grpc.pb.h"
#include "server/app/daemon.h"
#include "tests/engine/rows.h"
#include "tests/server/fake_engine.h"

namespace recmeter::server {

using Stub = v1::RecmeterService::Stub;

MATCHER_P2(Fails, code, text, "") {
  *result_listener << "code " << arg.error_code() << ": " << arg.error_message();
  return arg.error_code() == code && arg.error_message().find(text) != std::string::npos;
}

// AUC 0.75 and AUC 0.
test::Rows RowsB(std::vector<int64_t> keys = {});
test::Rows RowsX();

void ParseInto(const std::string& text, google::protobuf::Message& message);

// A message from its text format.
template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  ParseInto(text, message);
  return message;
}

// `fields` is in the text format, as are the other strings that become messages here.
v1::StreamBatchesRequest BatchOf(const BatchView& rows, const std::string& fields);

// The value or count of such as "window.auc". NaN if it is undefined, and nothing if it is absent.
std::optional<double> ValueOf(const v1::Snapshot& snapshot, std::string_view metric, int task = 0);

// A context whose deadline only a hung call reaches.
std::unique_ptr<grpc::ClientContext> NewContext();

class RawStream {
 public:
  explicit RawStream(Stub& stub) : stream_(stub.StreamBatches(context_.get())) {}
  // Joins, and reads the answer if there is one.
  RawStream(Stub& stub, const std::string& join);
  ~RawStream();

  const v1::Joined& joined() const { return joined_; }

  void Write(const v1::StreamBatchesRequest& request) { stream_->Write(request); }
  // Writes, and reads the next acknowledgement.
  v1::Acknowledgement Ask(const v1::StreamBatchesRequest& request);
  v1::Acknowledgement Report(const std::string& report);
  // The batch's refusal, if any.
  grpc::Status Send(const test::Rows& rows, const std::string& fields);

  // Reads to the end of the stream, with and without a half-close first.
  grpc::Status Close();
  grpc::Status AwaitEnd();
  const v1::Acknowledgement& last_acknowledgement() const { return last_; }

 private:
  bool ReadAcknowledgement();

  std::unique_ptr<grpc::ClientContext> context_ = NewContext();
  std::unique_ptr<grpc::ClientReaderWriter<v1::StreamBatchesRequest, v1::StreamBatchesResponse>> stream_;
  v1::Joined joined_;
  v1::Acknowledgement last_;
  bool ended_ = false;
};

template <typename Response>
struct Answer {
  grpc::Status status;
  Response response;
};

// The parameter is "cpu", "gpu", or "lagging" for a fake engine that reports late and in the middle of batches.
class ServiceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void Start(int num_runtimes, const std::string& engine = GetParam());

  template <typename Request, typename Response>
  Answer<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                        const std::string& request) {
    Answer<Response> answer;
    answer.status = (*stub_.*method)(NewContext().get(), Parse<Request>(request), &answer.response);
    return answer;
  }

  // These expect success, and are for the run "r".
  v1::RunInfo Open(const std::string& config = "tasks { name: 'click' } window_rows: 1000");
  v1::Snapshot Get(const std::string& fields = "");
  v1::RunInfo Describe();
  RawStream Writer(const std::string& id = "w");
  RawStream Rank(int rank, int world_size, const std::string& id_prefix = "rank", const std::string& fields = "");

  Limits limits_{.rank_wait = {}};  // So that one thread can settle the batches of several ranks in any order.
  StorageOptions storage_;
  FakeDevice fake_device_;
  std::unique_ptr<Daemon> daemon_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;
};

inline std::string ParameterName(const testing::TestParamInfo<std::string>& info) { return info.param; }

}  // namespace recmeter::server
