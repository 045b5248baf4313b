#include "server/rpc/health.h"

#include <grpcpp/alarm.h>

#include <chrono>
#include <memory>
#include <optional>

#include "server/base/allocator.h"

namespace recmeter::server {

// gRPC takes in the whole of a message, up to 4 GiB, before it compares it with the limit. It shows no progress, and
// only the end of the call stops it. So a check whose request is still on its way while the daemon grows, or for very
// long, is answered without it, as if it named the whole daemon. To have the call before its request, it is served as a
// stream, which is the same on the wire.
class Health::CheckCall final : public grpc::ServerBidiReactor<Received<Request>, Response> {
 public:
  CheckCall(Health& health, Context& context) : health_(health), context_(context) {
    StartRead(&request_);
    const std::lock_guard lock(link_->mu);
    After(kLookPeriod, &CheckCall::Look);
  }

  void OnReadDone(bool ok) override {
    const std::lock_guard lock(link_->mu);
    reading_ = false;
    if (answered_) return;
    const absl::Status status = ok ? request_.status : absl::InvalidArgumentError("the call has no message");
    if (status.ok()) return Answer(request_.message.service());
    answered_ = true;
    Finish(health_.Refusal(status));
  }

  void OnDone() override {
    std::unique_lock lock(link_->mu);
    link_->call = nullptr;
    lock.unlock();
    delete this;
  }

 private:
  static constexpr std::chrono::milliseconds kLookPeriod{10};
  static constexpr std::chrono::seconds kLongestWait{5};
  static constexpr int64_t kMostGrowthBytes = int64_t{16} << 20;

  // An alarm may go off after the call is gone. The mutex also guards the call's state.
  struct Link {
    explicit Link(CheckCall* linked) : call(linked) {}
    std::mutex mu;
    CheckCall* call;
  };

  void After(std::chrono::milliseconds delay, void (CheckCall::*action)()) {
    alarm_.emplace().Set(gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(delay.count(), GPR_TIMESPAN)),
                         [link = link_, action](bool /*expired*/) {
                           const std::lock_guard lock(link->mu);
                           if (link->call != nullptr && link->call->reading_) (link->call->*action)();
                         });
  }

  void Look() {
    const int64_t bytes = ResidentBytes();
    if (!first_bytes_) first_bytes_ = bytes;
    if (bytes - *first_bytes_ < kMostGrowthBytes && Clock::now() < deadline_)
      return After(kLookPeriod, &CheckCall::Look);
    Answer("");
    // A caller that does not take the answer would keep the call open.
    After(std::chrono::milliseconds(100), &CheckCall::Cancel);
  }

  void Cancel() { context_.TryCancel(); }

  void Answer(const std::string& service) {
    answered_ = true;
    std::unique_lock lock(health_.mu_);
    response_.set_status(health_.StatusOf(service));
    lock.unlock();
    if (response_.status() == Response::SERVICE_UNKNOWN) return Finish({grpc::NOT_FOUND, "no such service"});
    StartWriteAndFinish(&response_, {}, grpc::Status::OK);
  }

  Health& health_;
  Context& context_;
  const std::shared_ptr<Link> link_ = std::make_shared<Link>(this);
  bool reading_ = true;
  bool answered_ = false;
  Received<Request> request_;
  Response response_;
  const Time deadline_ = Clock::now() + kLongestWait;
  std::optional<int64_t> first_bytes_;
  std::optional<grpc::Alarm> alarm_;
};

// Its state is guarded by the service's mutex.
class Health::WatchCall final : public grpc::ServerWriteReactor<Response> {
 public:
  // `service` lives as long as the call.
  WatchCall(Health& health, const std::string& service) : health_(health), service_(service) {
    const std::lock_guard lock(health_.mu_);
    health_.watchers_.insert(this);
    Advance();
  }

  // Takes the next step, if there is one and none is under way.
  void Advance() {
    const Response::ServingStatus status = health_.StatusOf(service_);
    if (busy_ || (!over_ && status == response_.status())) return;
    busy_ = true;
    if (over_) return Finish(grpc::Status::CANCELLED);
    response_.set_status(status);
    StartWrite(&response_);
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(health_.mu_);
    busy_ = false;
    over_ = over_ || !ok;
    Advance();
  }

  void OnCancel() override {
    const std::lock_guard lock(health_.mu_);
    over_ = true;
    Advance();
  }

  void OnDone() override {
    std::unique_lock lock(health_.mu_);
    health_.watchers_.erase(this);
    lock.unlock();
    delete this;
  }

 private:
  Health& health_;
  const std::string& service_;
  bool busy_ = false;  // Writing or finished.
  bool over_ = false;
  Response response_;  // The last one sent.
};

Health::Health(ErrorCounts& failures) : GuardedService("grpc.health.v1.Health", failures) {
  Add("Check", &Health::Check);
  Add("Watch", &Health::Watch);
}

void Health::StopServing() {
  const std::lock_guard lock(mu_);
  serving_ = false;
  for (WatchCall* const watcher : watchers_) watcher->Advance();
}

auto Health::Check(Context* context) -> grpc::ServerBidiReactor<Received<Request>, Response>* {
  return new CheckCall(*this, *context);
}

auto Health::Watch(Context* /*context*/, const Request* request) -> grpc::ServerWriteReactor<Response>* {
  return new WatchCall(*this, request->service());
}

auto Health::StatusOf(const std::string& service) const -> Response::ServingStatus {
  if (!service.empty() && service != "recmeter.v1.RecmeterService") return Response::SERVICE_UNKNOWN;
  return serving_ ? Response::SERVING : Response::NOT_SERVING;
}

}  // namespace recmeter::server
