#include "tests/server/service_fixture.h"

#include <google/protobuf/text_format.h>
#include <grpcpp/create_channel.h>

#include <cmath>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "gpu/gpu_engine.h"
#include "server/app/backend.h"

namespace recmeter::server {
namespace {

void Fill(const ColumnView& view, v1::Column& column) {
  column.set_dtype(view.dtype == Dtype::kInt64 ? v1::DTYPE_INT64 : v1::DTYPE_FLOAT32);
  column.set_data(view.bytes.data(), view.bytes.size());
}

template <typename Response>
Response Expected(const Answer<Response>& answer) {
  EXPECT_TRUE(answer.status.ok()) << answer.status.error_message();
  return answer.response;
}

}  // namespace

test::Rows RowsB(std::vector<int64_t> keys) {
  return test::OneTask({{.875F, .625F, .375F, .125F}, {1, 0, 1, 0}}, std::move(keys));
}

test::Rows RowsX() { return test::OneTask({{.0625F, .9375F}, {1, 0}}); }

void ParseInto(const std::string& text, google::protobuf::Message& message) {
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
}

v1::StreamBatchesRequest BatchOf(const BatchView& rows, const std::string& fields) {
  auto request = Parse<v1::StreamBatchesRequest>("batch { " + fields + " }");
  v1::Batch& batch = *request.mutable_batch();
  batch.set_rows(rows.rows);
  for (const TaskColumnsView& task : rows.tasks) {
    v1::TaskColumns& columns = *batch.add_tasks();
    Fill(task.predictions, *columns.mutable_predictions());
    Fill(task.labels, *columns.mutable_labels());
    if (task.weights) Fill(*task.weights, *columns.mutable_weights());
  }
  if (rows.grouping_keys) Fill(*rows.grouping_keys, *batch.mutable_grouping_keys());
  return request;
}

std::optional<double> ValueOf(const v1::Snapshot& snapshot, std::string_view metric, int task) {
  if (task >= snapshot.tasks_size()) return std::nullopt;
  const v1::TaskSnapshot& values = snapshot.tasks(task);
  for (const v1::MetricValue& value : metric.starts_with("window.") ? values.window() : values.lifetime()) {
    if (value.name() != metric.substr(metric.find('.') + 1)) continue;
    return value.has_undefined() ? NAN : value.has_count() ? static_cast<double>(value.count()) : value.value();
  }
  return std::nullopt;
}

std::unique_ptr<grpc::ClientContext> NewContext() {
  auto context = std::make_unique<grpc::ClientContext>();
  context->set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(3));
  return context;
}

RawStream::RawStream(Stub& stub, const std::string& join) : RawStream(stub) {
  Write(Parse<v1::StreamBatchesRequest>("join { " + join + " }"));
  if (v1::StreamBatchesResponse response; stream_->Read(&response)) joined_ = response.joined();
}

RawStream::~RawStream() {
  if (ended_) return;
  context_->TryCancel();
  AwaitEnd();
}

v1::Acknowledgement RawStream::Ask(const v1::StreamBatchesRequest& request) {
  Write(request);
  EXPECT_TRUE(ReadAcknowledgement()) << "the stream has ended";
  return last_;
}

v1::Acknowledgement RawStream::Report(const std::string& report) {
  return Ask(Parse<v1::StreamBatchesRequest>("progress { " + report + " }"));
}

grpc::Status RawStream::Send(const test::Rows& rows, const std::string& fields) {
  if (Ask(BatchOf(rows.View(), fields)).refusals().empty()) return grpc::Status::OK;
  return {static_cast<grpc::StatusCode>(last_.refusals(0).code()), last_.refusals(0).message()};
}

grpc::Status RawStream::Close() {
  stream_->WritesDone();
  return AwaitEnd();
}

grpc::Status RawStream::AwaitEnd() {
  while (ReadAcknowledgement()) {
  }
  ended_ = true;
  return stream_->Finish();
}

bool RawStream::ReadAcknowledgement() {
  v1::StreamBatchesResponse response;
  if (!stream_->Read(&response)) return false;
  last_ = response.acknowledgement();
  return true;
}

void ServiceTest::SetUp() {
  if (GetParam() == "gpu") {
    if (const absl::Status status = gpu::ListDevices().status(); !status.ok()) {
      ASSERT_EQ(std::getenv("RECMETER_REQUIRE_GPU"), nullptr) << status;
      GTEST_SKIP() << status;
    }
  }
  fake_device_.poll_lag = 5;
  Start(1);
}

void ServiceTest::Start(int num_runtimes, const std::string& engine) {
  daemon_.reset();
  const auto start_runtimes = [&](const FaultHandler& on_fault) -> decltype(StartRuntimes({}, on_fault)) {
    if (engine != "lagging") {
      const Backend backend = engine == "gpu" ? Backend::kGpu : Backend::kCpu;
      return StartRuntimes({.backend = backend, .num_runtimes = num_runtimes}, on_fault);
    }
    std::vector<std::unique_ptr<Runtime>> runtimes(num_runtimes);
    for (auto& runtime : runtimes) runtime = fake_device_.StartRuntime(std::nullopt, on_fault);
    return runtimes;
  };
  auto daemon = Daemon::Start(
      {.listen = "127.0.0.1:0", .limits = limits_, .storage = storage_, .start_runtimes = start_runtimes});
  ASSERT_TRUE(daemon.ok()) << daemon.status();
  daemon_ = *std::move(daemon);
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  channel_ = grpc::CreateCustomChannel(daemon_->address(), grpc::InsecureChannelCredentials(), arguments);
  stub_ = v1::RecmeterService::NewStub(channel_);
}

v1::RunInfo ServiceTest::Open(const std::string& config) {
  return Expected(Call(&Stub::OpenRun, "run: 'r' config { " + config + " }")).run();
}

v1::Snapshot ServiceTest::Get(const std::string& fields) {
  return Expected(Call(&Stub::GetSnapshot, "run: 'r' " + fields)).snapshot();
}

v1::RunInfo ServiceTest::Describe() { return Expected(Call(&Stub::DescribeRun, "run: 'r'")).run(); }

RawStream ServiceTest::Writer(const std::string& id) { return {*stub_, "run: 'r' writer_id: '" + id + "'"}; }

RawStream ServiceTest::Rank(int rank, int world_size, const std::string& id_prefix, const std::string& fields) {
  return {*stub_, absl::StrCat("run: 'r' writer_id: '", id_prefix, rank, "' membership { rank: ", rank,
                               " world_size: ", world_size, " ", fields, " }")};
}

INSTANTIATE_TEST_SUITE_P(Backends, ServiceTest, testing::Values("cpu", "gpu"), ParameterName);

}  // namespace recmeter::server
