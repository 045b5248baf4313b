#include "server/worker/runtime.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace recmeter::server {
namespace {

template <typename T>
T PopFront(std::deque<T>& queue) {
  T front = std::move(queue.front());
  queue.pop_front();
  return front;
}

}  // namespace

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
    : device_(device),
      on_fault_(std::move(on_fault)),
      held_bytes_(std::move(held_bytes)),
      worker_([this] { Work(); }) {}

Runtime::~Runtime() {
  {
    const Lock lock(mu_);
    stopping_ = true;
  }
  wake_.notify_one();
  worker_.join();
}

void Runtime::Wake(const std::shared_ptr<Tenant>& tenant) {
  {
    const Lock lock(mu_);
    QueueTurn(tenant);
  }
  wake_.notify_one();
}

void Runtime::Call(std::function<void()> work) {
  std::future<void> done;
  {
    const Lock lock(mu_);
    done = calls_.emplace_back(std::move(work)).get_future();
  }
  wake_.notify_one();
  done.get();
}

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
    offers_[owner] = std::move(give_back);
  } else {
    offers_.erase(owner);
  }
}

bool Runtime::Reclaim() {
  return std::ranges::any_of(offers_, [](const auto& offer) { return offer.second(); });
}

void Runtime::Work() {
  Lock lock(mu_);
  while (!stopping_) {
    const Time start = Clock::now();
    while (!timers_.empty() && timers_.begin()->first <= start) QueueTurn(timers_.begin()->second);
    bool worked = RunCall(lock);
    worked |= RunTurn(lock);
    worked |= RunPass(lock);
    if (worked) {
      counters_.busy_ticks.Add((Clock::now() - start).count());
      continue;
    }
    const Time next = std::min(timers_.empty() ? kNever : timers_.begin()->first,  //
                               passes_.empty() ? kNever : pacer_.NextPass());
    if (next == kNever) {
      wake_.wait(lock);
    } else {
      wake_.wait_until(lock, next);
    }
    pacer_.Idled(Clock::now() - start);
  }
  lock.unlock();
  engine_.reset();
}

bool Runtime::RunCall(Lock& lock) {
  if (calls_.empty()) return false;
  std::packaged_task<void()> call = PopFront(calls_);
  lock.unlock();
  call();
  lock.lock();
  return true;
}

bool Runtime::RunTurn(Lock& lock) {
  if (turns_.empty()) return false;
  const std::shared_ptr<Tenant> tenant = PopFront(turns_);
  tenant->awaits_turn_ = false;
  lock.unlock();
  const Needs needs = tenant->TakeTurn();
  lock.lock();
  if (needs.pass && !std::exchange(tenant->awaits_pass_, true)) passes_.push_back(tenant);
  if (tenant->awaits_turn_) {
    // Woken during its own turn, it still goes behind all who were woken meanwhile.
    std::erase(turns_, tenant);
    turns_.push_back(tenant);
  } else if (needs.turn_at != kNever) {
    tenant->timer_ = timers_.emplace(needs.turn_at, tenant);
  }
  return true;
}

bool Runtime::RunPass(Lock& lock) {
  if (passes_.empty()) return false;
  const Time start = Clock::now();
  if (start < pacer_.NextPass()) return false;
  const std::shared_ptr<Tenant> tenant = PopFront(passes_);
  tenant->awaits_pass_ = false;
  lock.unlock();
  tenant->TakePass();
  pacer_.PassEnded(start, Clock::now());
  lock.lock();
  QueueTurn(tenant);
  return true;
}

void Runtime::QueueTurn(std::shared_ptr<Tenant> tenant) {
  if (tenant->timer_) timers_.erase(*tenant->timer_);
  tenant->timer_.reset();
  if (!std::exchange(tenant->awaits_turn_, true)) turns_.push_back(std::move(tenant));
}

}  // namespace recmeter::server
