#include "server/worker/runtime.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"

namespace recmeter::server {

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Create(std::optional<int> device, const EngineFactory& create_engine,
                                                         FaultHandler on_fault, MemoryProbe held_bytes) {
  std::unique_ptr<Runtime> runtime(new Runtime(device, std::move(on_fault), std::move(held_bytes)));
  absl::Status status;
  runtime->Call([&] {
    absl::StatusOr<std::unique_ptr<Engine>> engine = create_engine();
    status = engine.status();
    if (engine.ok()) runtime->engine_ = *std::move(engine);
    runtime->follower_ = dynamic_cast<Follower*>(runtime->engine_.get());
  });
  if (!status.ok()) return status;
  return runtime;
}

Runtime::Runtime(std::optional<int> device, FaultHandler on_fault, MemoryProbe held_bytes)
    : device_(device), on_fault_(std::move(on_fault)), held_bytes_(std::move(held_bytes)) {}

Runtime::~Runtime() { Stop(); }

void Runtime::LimitMemory(std::shared_ptr<MemoryBudget> budget) {
  Call([&] { engine_ = server::LimitMemory(std::move(engine_), held_bytes_, std::move(budget)); });
}

absl::Status Runtime::NoteFault(absl::Status status) {
  if (!absl::IsInternal(status)) return status;
  if (fault_.ok()) {
    fault_ = absl::UnavailableError(absl::StrCat("the daemon is stopping after a device fault: ", status.message()));
    on_fault_(status);
  }
  return fault_;
}

void Runtime::OfferMemory(const void* owner, std::function<bool()> give_back) {
  if (give_back) {
    offers_[owner] = {current(), std::move(give_back)};
  } else {
    offers_.erase(owner);
  }
}

bool Runtime::Reclaim(Time& deadline) {
  bool is_any_busy = false;
  // Offers come and go while one is taken up, since that may step aside.
  for (auto next = offers_.begin(); next != offers_.end();) {
    const auto [owner, offer] = *next;
    // The caller may be using the very memory that it has offered.
    const std::optional<bool> given =
        offer.tenant == current() ? std::optional(false) : TryAs(offer.tenant, offer.give_back);
    if (given.value_or(false)) return true;
    is_any_busy = is_any_busy || !given.has_value();
    next = offers_.upper_bound(owner);
  }
  constexpr Duration kLongestWait = std::chrono::seconds(5);
  deadline = std::min(deadline, Clock::now() + kLongestWait);
  if (!is_any_busy || Clock::now() > deadline) return false;
  Aside([] { std::this_thread::sleep_for(std::chrono::milliseconds(10)); });
  return true;
}

}  // namespace recmeter::server
