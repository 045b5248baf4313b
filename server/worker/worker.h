#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "metrics/sharing.h"
#include "server/base/clock.h"
#include "server/base/counters.h"
#include "server/worker/pacer.h"

namespace recmeter::server {

// What a tenant wants of the worker, if nobody wakes it first.
struct Needs {
  Time turn_at = kNever;
  bool pass = false;
};

// Does the work of its tenants, one piece at a time. The worker is a role and not a thread: a thread that steps aside
// or yields keeps its stack, a spare one takes the role over, and the first takes it back to go on. A tenant is busy
// from the start of a piece of its work to the end, and no other piece of its work begins meanwhile.
class Worker : private Sharing {
 public:
  // A user of the worker. Tenants take turns in order, and so do their passes.
  class Tenant {
   public:
    virtual ~Tenant() = default;

    // A short stretch of work, or one that yields or steps aside.
    virtual Needs TakeTurn() = 0;

    // Work for readers, which is spaced so that ingest keeps most of the time. A turn follows it.
    virtual void TakePass() = 0;

    // Asked at the end of a pass. If not, the time that the pass spent aside has cost ingest nothing.
    virtual bool HasBatchesWaiting() { return false; }

   private:
    friend class Worker;

    // Guarded by the worker's mutex.
    bool busy_ = false;
    bool awaits_turn_ = false;
    bool awaits_pass_ = false;
    std::optional<std::multimap<Time, std::shared_ptr<Tenant>>::iterator> timer_;
    Pacer::Pause pause_;
    Duration away_{};  // From the worker, since its last pass began.
  };

  Worker();

  Pacer& pacer() { return pacer_; }
  RuntimeCounters& counters() { return counters_; }

  // Gives `tenant` a turn soon.
  void Wake(const std::shared_ptr<Tenant>& tenant);

  // Runs `work` on the worker and waits for it. Tenants may be busy meanwhile, so it touches none.
  void Call(std::function<void()> work) { Call(nullptr, std::move(work)); }
  // The same as a piece of the work of `tenant`, which it may touch. It waits for as long as that is busy.
  void Call(Tenant& tenant, std::function<void()> work) { Call(&tenant, std::move(work)); }

  // The rest is for the worker, from within a piece of work.

  // Lets other tenants take their turns and passes, at a point where they may use the engine. It returns at once if
  // none waits. Call it at least every few hundred microseconds.
  static void Yield() { recmeter::Yield(); }

  // Does `work` and returns its result, while the others go on. It may touch what is its tenant's alone, but not the
  // engine, the runtime or another tenant.
  template <typename Work>
  static auto Aside(const Work& work) {
    return recmeter::Aside(work);
  }

 protected:
  ~Worker() { Stop(); }

  // Waits for the pieces of work that have begun, and begins no more.
  void Stop();

  // Whose piece of work this is. Null in a Call without a tenant.
  Tenant* current() const { return current_; }

  // Does `work` as a piece of the work of `tenant`, within the present one. Nothing if that is busy.
  std::optional<bool> TryAs(Tenant* tenant, const std::function<bool()>& work);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Tenants = std::deque<std::shared_ptr<Tenant>>;

  struct QueuedCall {
    Tenant* tenant;
    std::function<void()> work;
    std::promise<void> done;
  };

  // A thread that waits for the role.
  struct Waiter {
    std::condition_variable changed;
    bool has_role = false;
    Time until = kNever;  // When a spare thread looks for work by itself.
  };

  void StepAside(absl::FunctionRef<void()> work) override;
  void LetOthersIn() override;

  void Call(Tenant* tenant, std::function<void()> work);

  // The life of a thread, which is born with the role.
  void Work();
  // Each of these releases `lock` while it works, and says whether there was anything to do.
  bool RunCall(Lock& lock);
  bool RunTurn(Lock& lock);
  bool RunPass(Lock& lock);
  void RunPiece(Tenant* tenant, Lock& lock, absl::FunctionRef<void()> work);

  // The rest need the mutex.
  void QueueTurn(std::shared_ptr<Tenant> tenant);
  void QueueDueTurns(Time now);
  std::deque<QueuedCall>::iterator NextCall();
  Tenants::iterator NextTurn();
  // The first that may start by `now`, or else the one that may start soonest.
  std::pair<Tenants::iterator, Time> NextPass(Time now);
  // When a piece of work can next begin, if nobody is woken. No later than `now` if one can at once.
  Time NextWork(Time now);

  void TakeRole();
  void DropRole();
  // These two say whether there was a thread to take it. The role may be free or the caller's.
  bool GiveRoleToSpare();
  bool GiveRoleToReturner();
  bool SpareWakesBy(Time time) const;
  // For a thread in the middle of a piece of work. Until `due`, other work goes before its return.
  void LeaveRole();
  void ReturnToRole(Lock& lock, Time due);
  void Resume(Tenant* tenant, Duration away);
  // For a thread between two pieces. It gives the role up, and says whether it has it again.
  bool Rest(Lock& lock);

  Pacer pacer_;
  RuntimeCounters counters_;
  Tenant* current_ = nullptr;
  Time keeps_role_until_;  // Yield does nothing before.

  std::mutex mu_;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  bool role_is_taken_ ABSL_GUARDED_BY(mu_) = false;
  Time counted_until_ ABSL_GUARDED_BY(mu_) = Clock::now();  // As busy or idle.
  std::deque<QueuedCall> calls_ ABSL_GUARDED_BY(mu_);
  Tenants turns_ ABSL_GUARDED_BY(mu_);
  Tenants passes_ ABSL_GUARDED_BY(mu_);
  std::multimap<Time, std::shared_ptr<Tenant>> timers_ ABSL_GUARDED_BY(mu_);
  std::vector<Waiter*> spares_ ABSL_GUARDED_BY(mu_);  // The last goes first, since its caches are warm.
  std::multimap<Time, Waiter*> returners_ ABSL_GUARDED_BY(mu_);
  std::vector<std::thread> threads_;  // Guarded until stopping_. At most one more than were ever busy at once.
};

}  // namespace recmeter::server
