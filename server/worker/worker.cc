#include "server/worker/worker.h"

#include <algorithm>
#include <system_error>
#include <utility>

namespace recmeter::server {
namespace {

// How long others keep the worker after a Yield, if they have that much to do.
constexpr Duration kLongestYield = std::chrono::milliseconds(1);

template <typename Queue>
auto TakeOut(Queue& queue, typename Queue::iterator place) {
  auto item = std::move(*place);
  queue.erase(place);
  return item;
}

}  // namespace

Worker::Worker() {
  const Lock lock(mu_);
  TakeRole();
  threads_.emplace_back([this] { Work(); });
}

void Worker::Stop() {
  {
    const Lock lock(mu_);
    stopping_ = true;
    for (Waiter* spare : spares_) spare->changed.notify_one();
  }
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void Worker::Wake(const std::shared_ptr<Tenant>& tenant) {
  const Lock lock(mu_);
  QueueTurn(tenant);
  if (!role_is_taken_ && !tenant->busy_) GiveRoleToSpare();
}

void Worker::Call(Tenant* tenant, std::function<void()> work) {
  Lock lock(mu_);
  calls_.push_back({.tenant = tenant, .work = std::move(work)});
  std::future<void> done = calls_.back().done.get_future();
  if (!role_is_taken_) GiveRoleToSpare();
  lock.unlock();
  done.get();
}

std::optional<bool> Worker::TryAs(Tenant* tenant, const std::function<bool()>& work) {
  Lock lock(mu_);
  if (tenant != nullptr && tenant->busy_) return std::nullopt;
  Tenant* const outer = current_;
  bool result = false;
  RunPiece(tenant, lock, [&] { result = work(); });
  current_ = outer;
  return result;
}

void Worker::StepAside(absl::FunctionRef<void()> work) {
  Tenant* const tenant = current_;
  const Time start = Clock::now();
  Lock lock(mu_);
  LeaveRole();
  lock.unlock();
  {
    const Scope alone(nullptr);
    work();
  }
  lock.lock();
  ReturnToRole(lock, Clock::now());
  Resume(tenant, Clock::now() - start);
}

void Worker::LetOthersIn() {
  const Time start = Clock::now();
  if (start < keeps_role_until_) return;
  Tenant* const tenant = current_;
  Lock lock(mu_);
  if (returners_.empty() && NextWork(start) > start) return;
  LeaveRole();
  ReturnToRole(lock, start + kLongestYield);
  const Time now = Clock::now();
  Resume(tenant, now - start);
  // Work that yields often still gets about half of a worker that others would fill.
  keeps_role_until_ = now + std::min(now - start, kLongestYield);
}

void Worker::Work() {
  const Scope shared(this);
  Lock lock(mu_);
  do {
    for (bool goes_on = !stopping_; goes_on;) {
      QueueDueTurns(Clock::now());
      bool worked = RunCall(lock);
      worked |= RunTurn(lock);
      worked |= RunPass(lock);
      const Time now = Clock::now();
      counters_.busy_ticks.Add((now - std::exchange(counted_until_, now)).count());
      goes_on = worked && !stopping_ && (returners_.empty() || now < returners_.begin()->first);
    }
  } while (Rest(lock));
}

bool Worker::RunCall(Lock& lock) {
  const auto next = NextCall();
  if (next == calls_.end()) return false;
  QueuedCall call = TakeOut(calls_, next);
  RunPiece(call.tenant, lock, call.work);
  call.done.set_value();
  return true;
}

bool Worker::RunTurn(Lock& lock) {
  const auto next = NextTurn();
  if (next == turns_.end()) return false;
  const std::shared_ptr<Tenant> tenant = TakeOut(turns_, next);
  tenant->awaits_turn_ = false;
  Needs needs;
  RunPiece(tenant.get(), lock, [&] { needs = tenant->TakeTurn(); });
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

bool Worker::RunPass(Lock& lock) {
  if (passes_.empty()) return false;
  const Time start = Clock::now();
  QueueDueTurns(start);
  const auto [next, due] = NextPass(start);
  if (due > start) return false;
  const std::shared_ptr<Tenant> tenant = TakeOut(passes_, next);
  tenant->awaits_pass_ = false;
  tenant->away_ = {};
  bool held_up_its_own = false;
  RunPiece(tenant.get(), lock, [&] {
    tenant->TakePass();
    held_up_its_own = tenant->HasBatchesWaiting();
  });
  const Time costly_from = held_up_its_own ? start : start + tenant->away_;
  const Time end = Clock::now();
  QueueDueTurns(end);
  const bool has_turns = NextTurn() != turns_.end();
  tenant->pause_ = has_turns ? pacer_.PauseAfter(costly_from, end, 1 + std::ssize(passes_)) : Pacer::Pause{};
  QueueTurn(tenant);
  return true;
}

void Worker::RunPiece(Tenant* tenant, Lock& lock, absl::FunctionRef<void()> work) {
  if (tenant != nullptr) tenant->busy_ = true;
  current_ = tenant;
  keeps_role_until_ = {};
  lock.unlock();
  work();
  lock.lock();
  if (tenant != nullptr) tenant->busy_ = false;
}

void Worker::QueueTurn(std::shared_ptr<Tenant> tenant) {
  if (tenant->timer_) timers_.erase(*tenant->timer_);
  tenant->timer_.reset();
  if (!std::exchange(tenant->awaits_turn_, true)) turns_.push_back(std::move(tenant));
}

void Worker::QueueDueTurns(Time now) {
  while (!timers_.empty() && timers_.begin()->first <= now) QueueTurn(timers_.begin()->second);
}

std::deque<Worker::QueuedCall>::iterator Worker::NextCall() {
  return std::ranges::find_if(calls_,
                              [](const QueuedCall& call) { return call.tenant == nullptr || !call.tenant->busy_; });
}

Worker::Tenants::iterator Worker::NextTurn() {
  return std::ranges::find_if(turns_, [](const std::shared_ptr<Tenant>& tenant) { return !tenant->busy_; });
}

std::pair<Worker::Tenants::iterator, Time> Worker::NextPass(Time now) {
  const bool has_turns = NextTurn() != turns_.end();
  std::pair soonest(passes_.end(), kNever);
  for (auto it = passes_.begin(); it != passes_.end() && soonest.second > now; ++it) {
    const Time due = (*it)->busy_ ? kNever : pacer_.NextPass((*it)->pause_, has_turns);
    if (due < soonest.second) soonest = {it, due};
  }
  return soonest;
}

Time Worker::NextWork(Time now) {
  if (stopping_) return kNever;
  QueueDueTurns(now);
  if (NextCall() != calls_.end() || NextTurn() != turns_.end()) return now;
  return std::min(timers_.empty() ? kNever : timers_.begin()->first, NextPass(now).second);
}

void Worker::TakeRole() {
  if (std::exchange(role_is_taken_, true)) return;
  const Time now = Clock::now();
  pacer_.Idled(now - std::exchange(counted_until_, now));
}

void Worker::DropRole() {
  role_is_taken_ = false;
  const Time now = Clock::now();
  counters_.busy_ticks.Add((now - std::exchange(counted_until_, now)).count());
}

bool Worker::GiveRoleToSpare() {
  if (stopping_) return false;
  if (spares_.empty()) {
    try {
      threads_.emplace_back([this] { Work(); });
    } catch (const std::system_error&) {
      return false;  // The system has no more threads to give, so the work waits for one that is aside.
    }
  } else {
    spares_.back()->has_role = true;
    spares_.back()->changed.notify_one();
    spares_.pop_back();
  }
  TakeRole();
  return true;
}

bool Worker::GiveRoleToReturner() {
  if (returners_.empty()) return false;
  Waiter& returner = *TakeOut(returners_, returners_.begin()).second;
  returner.has_role = true;
  returner.changed.notify_one();
  return true;
}

bool Worker::SpareWakesBy(Time time) const {
  return time == kNever || std::ranges::any_of(spares_, [&](const Waiter* spare) { return spare->until <= time; });
}

void Worker::LeaveRole() {
  const Time now = Clock::now();
  const Time next = NextWork(now);
  if (next <= now && GiveRoleToSpare()) return;
  if (GiveRoleToReturner()) return;
  if (SpareWakesBy(next) || !GiveRoleToSpare()) DropRole();
}

void Worker::ReturnToRole(Lock& lock, Time due) {
  if (!role_is_taken_) return TakeRole();
  Waiter self;
  returners_.emplace(due, &self);
  self.changed.wait(lock, [&] { return self.has_role; });
}

void Worker::Resume(Tenant* tenant, Duration away) {
  current_ = tenant;
  if (tenant != nullptr) tenant->away_ += away;
}

bool Worker::Rest(Lock& lock) {
  Waiter self;
  if (!GiveRoleToReturner()) {
    const Time now = Clock::now();
    const Time next = NextWork(now);
    if (next <= now) return true;
    if (!SpareWakesBy(next)) self.until = next;
    DropRole();
  }
  spares_.push_back(&self);
  const auto is_called = [&] { return self.has_role || stopping_; };
  const bool is_due = self.until != kNever && !self.changed.wait_until(lock, self.until, is_called);
  if (is_due && !role_is_taken_) {
    TakeRole();
    self.has_role = true;
  }
  self.until = kNever;  // Whoever has the role looks at the time before giving it up.
  self.changed.wait(lock, is_called);
  std::erase(spares_, &self);
  return self.has_role;
}

}  // namespace recmeter::server
