// The writer against a service that does what a real daemon will not do on request.

#include <atomic>

#include "absl/synchronization/mutex.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server_builder.h"
#include "recmeter/client.h"
#include "recmeter/v1/service.grpc.pb.h"
#include "tests/client/support.h"

namespace recmeter::client {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using enum absl::StatusCode;

// Or, with sequence number 0, a checkpoint.
struct SeenBatch {
  uint64_t sequence;
  int64_t rows;
  int64_t step;
  int64_t step_updates = 0;
};

// Forgets everything with each stream, as a daemon does that loses what it had not synced.
class FakeService : public v1::RecmeterService::Service {
 public:
  using Stream = grpc::ServerReaderWriter<v1::StreamBatchesResponse, v1::StreamBatchesRequest>;

  grpc::Status ResetRun(grpc::ServerContext* context, const v1::ResetRunRequest* /*request*/,
                        v1::ResetRunResponse* /*response*/) override {
    RecordLabel(*context);
    return grpc::Status::OK;
  }

  grpc::Status StartRun(grpc::ServerContext* /*context*/, const v1::StartRunRequest* /*request*/,
                        v1::StartRunResponse* response) override {
    response->set_attempt(1);
    return grpc::Status::OK;
  }

  grpc::Status StreamBatches(grpc::ServerContext* context, Stream* stream) override {
    RecordLabel(*context);
    v1::StreamBatchesRequest request;
    v1::StreamBatchesResponse response;
    stream->Read(&request);
    response.mutable_joined()->set_attempt(request.join().membership().attempt());
    response.mutable_joined()->set_max_message_bytes(1024);
    response.mutable_joined()->set_max_batch_bytes(8000);
    stream->Write(response);
    v1::Acknowledgement& acknowledgement = *response.mutable_acknowledgement();
    int64_t rows = 0;
    while (stream->Read(&request)) {
      const v1::Batch& batch = request.batch();
      rows += batch.rows();
      if (batch.continued()) continue;
      if (request.has_progress()) {
        acknowledgement.set_progress_count(acknowledgement.progress_count() + 1);
        for (const int64_t step : request.progress().checkpoint_steps()) Record({0, 0, step});
      } else {
        Record({batch.sequence(), std::exchange(rows, 0), batch.step(), batch.step_updates()});
        if (batch.sequence() == crash_at) {
          crash_at = 0;
          return {grpc::StatusCode::UNAVAILABLE, "crashed"};
        }
        acknowledgement.set_accepted_through(batch.sequence());
        if (batch.sequence() >= durable_from) acknowledgement.set_durable_through(batch.sequence());
      }
      stream->Write(response);
    }
    return grpc::Status::OK;
  }

  std::vector<SeenBatch> batches() const {
    absl::MutexLock lock(&mu_);
    return batches_;
  }

  std::vector<std::string> labels() const {
    absl::MutexLock lock(&mu_);
    return labels_;
  }

  std::atomic<uint64_t> crash_at = 0;      // The stream breaks, once, on this sequence number.
  std::atomic<uint64_t> durable_from = 0;  // Nothing is durable until this one arrives.

 private:
  void Record(SeenBatch batch) {
    absl::MutexLock lock(&mu_);
    batches_.push_back(batch);
  }

  void RecordLabel(const grpc::ServerContext& context) {
    const auto found = context.client_metadata().find("recmeter-run");
    if (found == context.client_metadata().end()) return;
    absl::MutexLock lock(&mu_);
    labels_.emplace_back(found->second.begin(), found->second.end());
  }

  mutable absl::Mutex mu_;
  std::vector<SeenBatch> batches_;
  std::vector<std::string> labels_;
};

class FakeServiceTest : public ::testing::Test {
 protected:
  FakeServiceTest() {
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_);
    builder.SetMaxReceiveMessageSize(1024);
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    run_.set_name("a b/é%");
    *run_.mutable_config() = ConfigOf({"a"});
  }

  Client Connect(absl::Duration timeout = absl::Seconds(120)) const {
    return Must(Client::Create({.address = "127.0.0.1:" + std::to_string(port_), .timeout = timeout}));
  }

  FakeService service_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
  v1::RunInfo run_;
};

TEST_F(FakeServiceTest, CallsCarryThePercentEncodedRunName) {
  ASSERT_EQ(Connect().ResetRun(run_.name()), kOkStatus);
  ASSERT_EQ(Must(Connect().OpenWriter(run_)).Close(), kOkStatus);
  EXPECT_THAT(service_.labels(), ElementsAre("a%20b%2F%C3%A9%25", "a%20b%2F%C3%A9%25"));
}

TEST_F(FakeServiceTest, BatchOverTheLimitBecomesSeveralAndOneStep) {
  Writer writer = Must(Connect().OpenWriter(run_, {.membership = Membership()}));
  ASSERT_EQ(writer.Write(RepeatedRows(600).batch()), kOkStatus);
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  ASSERT_EQ(writer.Close(), kOkStatus);
  EXPECT_THAT(service_.batches(), ElementsAre(FieldsAre(1, 1000, 1, 0), FieldsAre(2, 1000, 1, 0),
                                              FieldsAre(3, 400, 1, 1), FieldsAre(4, 4, 2, 1)));
}

TEST_F(FakeServiceTest, ResendsWhatWasAcceptedButNotDurable) {
  service_.crash_at = 2;
  service_.durable_from = 2;
  Writer writer = Must(Connect().OpenWriter(run_));
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  ASSERT_TRUE(Eventually([&] { return writer.counts().accepted_rows == 4; }));
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  ASSERT_EQ(writer.Close(), kOkStatus);
  EXPECT_THAT(service_.batches(),
              ElementsAre(FieldsAre(1, 4, 0, 0), FieldsAre(2, 4, 0, 0), FieldsAre(1, 4, 0, 0), FieldsAre(2, 4, 0, 0)));
  EXPECT_THAT(writer.counts(), FieldsAre(8, 8, 0, 0));
}

TEST_F(FakeServiceTest, AnnouncesACheckpointInItsPlaceAndAgainAfterAPowerCut) {
  service_.crash_at = 2;
  service_.durable_from = 2;
  Writer writer = Must(Connect().OpenWriter(run_, {.membership = Membership()}));
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  Must(writer.Checkpoint());
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  ASSERT_EQ(writer.Close(), kOkStatus);
  EXPECT_THAT(service_.batches(), ElementsAre(FieldsAre(1, 4, 1, 1), FieldsAre(0, 0, 1, 0), FieldsAre(2, 4, 2, 1),
                                              FieldsAre(1, 4, 1, 1), FieldsAre(0, 0, 1, 0), FieldsAre(2, 4, 2, 1)));
}

TEST_F(FakeServiceTest, ReportsDurableBatchesThatTheDaemonLost) {
  service_.crash_at = 2;
  Writer writer = Must(Connect().OpenWriter(run_));
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  ASSERT_EQ(writer.Flush(), kOkStatus);
  ASSERT_EQ(writer.Write(FourRows()), kOkStatus);
  EXPECT_THAT(writer.Close(), Fails(kDataLoss, "now has only 0"));
}

TEST_F(FakeServiceTest, PipelinesUpToItsBoundThenTimesOut) {
  service_.durable_from = 1000;
  const Client client = Connect(absl::Milliseconds(300));
  absl::StatusOr<Writer> writer;
  // On a busy machine even joining can outlast so short a timeout.
  ASSERT_TRUE(Eventually([&] { return (writer = client.OpenWriter(run_, {.max_pending_bytes = 30'000})).ok(); }));
  const RepeatedRows rows(250);  // 8,000 bytes.
  for (int i = 0; i < 3; ++i) ASSERT_EQ(writer->Write(rows.batch()), kOkStatus);
  EXPECT_THAT(writer->Write(rows.batch()), Fails(kDeadlineExceeded, "no acknowledgement from the daemon for 300ms"));
  EXPECT_EQ(writer->counts().submitted_rows, 3000);
  EXPECT_TRUE(Eventually([&] { return service_.batches().size() == 3; }));
  EXPECT_EQ(writer->Close().code(), kDeadlineExceeded);
}

}  // namespace
}  // namespace recmeter::client
