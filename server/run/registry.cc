#include "server/run/registry.h"

#include <algorithm>
#include <map>
#include <utility>

#include "metrics/status_macros.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

absl::Status Stopping() { return absl::UnavailableError("the daemon is stopping"); }

absl::StatusOr<OpenedRun> Reopen(const ListedRun& listed, const RunConfig& config, bool for_start) {
  absl::Status conflict = listed.run->Damage();
  if (conflict.ok())
    conflict = CheckSameConfig(listed.listing.name, listed.run->snapshots().Now()->progress().schema->config(), config);
  if (conflict.ok()) return OpenedRun{.run = listed.run};
  if (!for_start) return conflict;
  RECMETER_ASSIGN_OR_RETURN(std::shared_ptr<const RunSchema> wanted, RunSchema::Create(config));
  return OpenedRun{.conflict = std::move(conflict), .wanted = std::move(wanted)};
}

}  // namespace

Registry::Registry(std::vector<std::unique_ptr<Runtime>> runtimes, const Limits& limits, DataFolder* folder,
                   RunObserver* observer)
    : limits_(limits),
      streams_(limits.streams),
      split_batch_bytes_(limits.split_batch_bytes),
      runtimes_(std::move(runtimes)),
      keeper_(directory_, runtimes_, limits_, folder, observer) {
  if (const int64_t bytes = limits.host_memory_bytes; bytes > 0) {
    host_memory_.emplace(bytes, std::string(LimitError("", "host_memory_bytes", bytes).message()));
  }
  std::map<std::optional<int>, std::shared_ptr<MemoryBudget>> budgets;  // By device.
  for (const std::unique_ptr<Runtime>& runtime : runtimes_) {
    if (!runtime->device() || limits.device_memory_bytes == 0) continue;
    std::shared_ptr<MemoryBudget>& budget = budgets[runtime->device()];
    if (!budget) budget.reset(new MemoryBudget{.bytes = limits.device_memory_bytes});
    runtime->LimitMemory(budget);
  }
}

absl::Status Registry::Recover() { return keeper_.Recover(counters_); }

void Registry::Open(const std::string& name, RunConfig config, const Reply<OpenedRun>& reply, bool for_start,
                    Tags tags) {
  if (absl::Status status = CheckName("the run's name", name, limits_); !status.ok()) return reply.Send(status);
  absl::StatusOr<RunConfig> complete = CompleteConfig(std::move(config), limits_);
  if (!complete.ok()) return reply.Send(complete.status());
  if (const auto listed = FindListed(name); listed.ok() && (for_start || tags.empty())) {
    return reply.Send(Reopen(*listed, *complete, for_start));
  }
  Queue<OpenedRun>(name, reply,
                   [=, this, wanted = *std::move(complete), given = std::move(tags)]() -> absl::StatusOr<OpenedRun> {
                     if (const auto listed = directory_.ByName(name)) {
                       RECMETER_ASSIGN_OR_RETURN(OpenedRun opened, Reopen(*listed, wanted, for_start));
                       if (!for_start) RECMETER_RETURN_IF_ERROR(keeper_.Tag(*opened.run, given));
                       return opened;
                     }
                     RECMETER_ASSIGN_OR_RETURN(ListedRun created, keeper_.Create({.name = name}, wanted));
                     RECMETER_RETURN_IF_ERROR(keeper_.Tag(*created.run, given));
                     return OpenedRun{.run = std::move(created.run), .created = true};
                   });
}

void Registry::Start(StartRequest request, const Reply<Started>& reply) {
  const std::string name = request.run;
  Queue<Started>(name, reply, [this, request = std::move(request)] { return server::Start(request, keeper_); });
}

void Registry::Delete(const std::string& name, const Reply<Done>& reply, const std::string& id) {
  if (const auto listed = FindListed(name, id); !listed.ok()) return reply.Send(listed.status());
  Queue<Done>(name, reply, [this, name, id]() -> absl::StatusOr<Done> {
    RECMETER_ASSIGN_OR_RETURN(const ListedRun listed, FindListed(name, id));
    RECMETER_RETURN_IF_ERROR(keeper_.Remove(listed));
    return Done{};
  });
}

absl::StatusOr<std::shared_ptr<Run>> Registry::Find(const std::string& name, const std::string& id) const {
  RECMETER_ASSIGN_OR_RETURN(std::shared_ptr<Run> run, FindEvenIfDamaged(name, id));
  RECMETER_RETURN_IF_ERROR(run->Damage());
  return run;
}

absl::StatusOr<std::shared_ptr<Run>> Registry::FindEvenIfDamaged(const std::string& name, const std::string& id) const {
  RECMETER_ASSIGN_OR_RETURN(ListedRun listed, FindListed(name, id));
  return std::move(listed.run);
}

absl::StatusOr<std::vector<std::shared_ptr<Run>>> Registry::List() const {
  std::vector<std::shared_ptr<Run>> runs = directory_.Named();
  RECMETER_RETURN_IF_ERROR(CheckRunning());
  return runs;
}

absl::Status Registry::CheckRunning() const {
  const std::lock_guard lock(mu_);
  return stopping_ ? Stopping() : absl::OkStatus();
}

absl::StatusOr<ListedRun> Registry::FindListed(const std::string& name, const std::string& id) const {
  if (name.empty()) return absl::InvalidArgumentError("the run's name is empty");
  std::optional<ListedRun> listed = id.empty() ? directory_.ByName(name) : directory_.ById(id);
  RECMETER_RETURN_IF_ERROR(CheckRunning());
  if (listed && (listed->listing.name == name || listed->run->family() == name)) return *std::move(listed);
  return id.empty() ? absl::NotFoundError("there is no run " + Quote(name)) : RunIsGone(name, id);
}

void Registry::Stop() {
  {
    const std::lock_guard lock(mu_);
    stopping_ = true;
  }
  changes_.WaitUntilEmpty();
  for (const ListedRun& listed : directory_.All()) {
    directory_.Remove(listed.run->id());
    listed.run->Close(Stopping());
  }
}

template <typename T>
void Registry::Queue(const std::string& name, const Reply<T>& reply, std::function<absl::StatusOr<T>()> change) {
  absl::Status status;
  {
    const std::lock_guard lock(mu_);
    if (stopping_) {
      status = Stopping();
    } else if (changes_.size() >= limits_.waiting_calls) {
      status = LimitError("too many runs are being opened or deleted", "waiting_calls", limits_.waiting_calls);
    } else {
      changes_.Post(name, [this, reply, change = std::move(change)] {
        const absl::Status running = CheckRunning();
        reply.Send(running.ok() ? change() : running);
      });
    }
  }
  if (!status.ok()) reply.Send(status);
}

}  // namespace recmeter::server
