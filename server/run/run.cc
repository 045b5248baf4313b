#include "server/run/run.h"

#include <algorithm>
#include <future>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "metrics/status_macros.h"
#include "server/base/log.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

// A run that has more to do then goes to the back of the line.
constexpr Duration kTurn = std::chrono::milliseconds(2);

// Whether `name` is `first_name`, or one of those that a run gets when others take that.
bool IsNumbered(const std::string& name, const std::string& first_name) {
  return name.starts_with(first_name) && name.find_first_not_of("@0123456789", first_name.size()) == std::string::npos;
}

std::string NewRunId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x%08x", random(), random(), random(), random());
}

}  // namespace

absl::StatusOr<std::shared_ptr<Run>> Run::Open(const Listing& listing, const RunConfig& config,
                                               const RunContext& context, bool must_fit) {
  const std::shared_ptr<Run> run =
      Make({listing.name, NewRunId(), std::chrono::system_clock::now(), config}, listing.name, context);
  if (absl::Status status = run->Create(listing, must_fit); !status.ok()) {
    run->Close(status);
    if (context.folder != nullptr) context.folder->ClearAway(run->description_.id);
    return status;
  }
  return run;
}

std::shared_ptr<Run> Run::Make(RunDescription description, const std::string& name, RunContext context) {
  context.name = std::make_shared<RunName>(name);
  std::shared_ptr<Run> run(new Run(std::move(description), context));
  if (context.folder == nullptr) return run;
  run->log_ = std::make_shared<SegmentLog>(*context.folder, run->description_.id, [weak = run->weak_from_this()] {
    if (const std::shared_ptr<Run> self = weak.lock()) self->runtime().Wake(self);
  });
  return run;
}

absl::Status Run::Create(const Listing& listing, bool must_fit) {
  const std::string& id = description_.id;
  if (log_) RECMETER_RETURN_IF_ERROR(context_.folder->BeginRun({id, listing, EncodeStored(description_)}));
  absl::Status status;
  runtime().Call(*this, [&] {
    auto state = RunState::Create(description_, context_, snapshots_, log_.get());
    status = state.status();
    if (!state.ok()) return;
    state_ = *std::move(state);
    if (must_fit || (listing.host.empty() && !listing.trains)) status = state_->Wake();
  });
  runtime().Wake(shared_from_this());
  if (!status.ok() || !log_) return status;
  RECMETER_RETURN_IF_ERROR(log_->Sync());
  return context_.folder->SetExists(id, true);
}

absl::StatusOr<std::shared_ptr<Run>> Run::Recover(const CatalogueEntry& entry, const RunContext& context) {
  absl::StatusOr<RunDescription> description = DecodeDescription(entry.description);
  const bool described =
      description.ok() && description->id == entry.id && IsNumbered(entry.listing.name, description->name) &&
      CompleteConfig(description->config, {.name_bytes = INT64_MAX}).ok() && description->config.window_rows > 0;
  const std::shared_ptr<Run> run = Make(
      described ? *std::move(description) : RunDescription{entry.listing.name, entry.id}, entry.listing.name, context);
  const absl::Status status = described ? run->Load() : absl::DataLossError("its entry in the catalogue is damaged");
  absl::Status fault;
  context.runtime.Call(*run, [&] {
    fault = context.runtime.fault();
    if (!fault.ok()) return run->Shut(fault);
    if (!status.ok()) run->TakeOutOfService(status);
  });
  if (!fault.ok()) {
    run->Close(fault);
    return fault;
  }
  context.runtime.Wake(run);
  return run;
}

absl::Status Run::Load() {
  DataFolder& folder = *context_.folder;
  RECMETER_ASSIGN_OR_RETURN(const bool crashed_before, folder.BeginRecovery(description_.id));
  const absl::StatusOr<uint64_t> oldest_segment = log_->Recover();
  const auto load = [&]() -> absl::Status {
    RECMETER_RETURN_IF_ERROR(oldest_segment.status());
    RECMETER_ASSIGN_OR_RETURN(state_, RunState::Load(description_, context_, snapshots_, *log_, *oldest_segment));
    const absl::Status warm = state_->WarmUp(crashed_before);
    if (!absl::IsResourceExhausted(warm)) return warm;
    Log(LogLevel::kWarning,
        absl::StrCat("run ", Quote(name().Get()), " stays on disk until it fits in memory: ", warm.message()));
    return absl::OkStatus();
  };
  absl::Status status;
  bool faulted = false;
  runtime().Call(*this, [&] {
    status = load();
    faulted = !runtime().fault().ok();
  });
  if (faulted) return status;  // It counts as a crash.
  folder.EndRecovery(description_.id);
  if (status.ok()) status = folder.files().SyncFolder(folder.RunFolder(description_.id));
  return status;
}

void Run::Close(const absl::Status& reason) {
  Aside([&] { runtime().Call(*this, [&] { Shut(reason); }); });
  if (log_) log_->Close();
  // One more turn makes the runtime drop its timer for the run.
  runtime().Wake(shared_from_this());
}

absl::Status Run::Damage() const {
  const std::lock_guard lock(mu_);
  return absl::IsDataLoss(closed_) ? closed_ : absl::OkStatus();
}

void Run::Read(ReadRequest request, const Reply<Reading>& reply) {
  std::ranges::sort(request.wanted);
  request.wanted.erase(std::unique(request.wanted.begin(), request.wanted.end()), request.wanted.end());
  const absl::StatusOr<Depth> depth = snapshots_.Now()->progress().schema->DepthFor(request.wanted);
  if (!depth.ok()) return reply.Send(depth.status());
  if (!request.step_wait && !request.change_wait) {
    Snapshot cached = snapshots_.Latest(*depth);
    if (cached.revision->Age() <= request.max_age) {
      return reply.Send(Reading{.snapshot = std::move(cached), .wanted = std::move(request.wanted)});
    }
  }
  PostCall(reply, [request = std::move(request), depth = *depth, reply](RunState& state) mutable {
    state.reads().Add(std::move(request), depth, reply);
  });
}

void Run::Ask(const Question& question, const Reply<Answer>& reply) {
  PostCall(reply, [question, reply](RunState& state) { state.reads().Add(question, reply); });
}

void Run::Release(const StepWait& wait, const Reply<Done>& reply) {
  PostCall(reply, [wait, reply](RunState& state) { reply.SendUnless(state.intake().Release(wait), Done{}); });
}

void Run::Reset(const Reply<Done>& reply) {
  PostCall(reply, [reply](RunState& state) { state.Reset(reply); });
}

void Run::Rewind(RewindRequest request, const Reply<Rewound>& reply) {
  PostCall(reply, [request = std::move(request), reply](RunState& state) { state.Rewind(request, reply); });
}

void Run::FinishEvaluation(FinishRequest request, const Reply<Reading>& reply) {
  PostCall(reply, [request = std::move(request), reply](RunState& state) { state.FinishEvaluation(request, reply); });
}

absl::StatusOr<Reading> Run::GetEvaluation(const EvaluationQuery& query) const {
  const SnapshotCache::Results results = Evaluations();
  const auto matches = [&](const auto& result) {
    const EvaluationId& id = *result->evaluation;
    return (query.name.empty() || query.name == id.target.name) && query.attempt.value_or(id.attempt) == id.attempt &&
           query.ordinal.value_or(id.target.ordinal) == id.target.ordinal;
  };
  // One that a rewind has undone is the answer only if none survives.
  auto found = std::find_if(results.rbegin(), results.rend(),
                            [&](const auto& result) { return matches(result) && result->outdated.empty(); });
  if (found == results.rend()) found = std::find_if(results.rbegin(), results.rend(), matches);
  if (found != results.rend()) {
    Reading reading = **found;
    const std::string kind = reading.EvaluationName();
    const auto has_later = [&](const Run* run) {
      return run->snapshots().HasUnfinishedEvaluation(kind, reading.snapshot.progress().time);
    };
    const std::lock_guard lock(mu_);
    if (!query.attempt && !query.ordinal &&
        (has_later(this) || std::ranges::any_of(guests_, [&](const auto& guest) { return has_later(guest.get()); }))) {
      reading.outdated = "a later evaluation of that name was left unfinished";
    }
    return reading;
  }
  std::string message = "run " + Quote(name().Get()) + " has no sealed evaluation";
  if (!query.name.empty()) absl::StrAppend(&message, " ", Quote(query.name));
  if (query.attempt) absl::StrAppend(&message, " of attempt ", *query.attempt);
  if (query.ordinal) absl::StrAppend(&message, " with ordinal ", *query.ordinal);
  return absl::NotFoundError(message);
}

SnapshotCache::Results Run::Evaluations() const {
  SnapshotCache::Results all = *snapshots_.Evaluations();
  const std::lock_guard lock(mu_);
  if (guests_.empty()) return all;
  for (const std::shared_ptr<Run>& guest : guests_)
    std::ranges::copy(*guest->snapshots().Evaluations(), std::back_inserter(all));
  std::ranges::stable_sort(all, {}, [](const auto& result) { return result->snapshot.progress().time; });
  return all;
}

void Run::SetGuests(std::vector<std::shared_ptr<Run>> guests) {
  const std::lock_guard lock(mu_);
  guests_.swap(guests);
}

absl::Status Run::Wake() { return WaitFor<absl::Status>(&RunState::Wake); }

absl::StatusOr<uint64_t> Run::Seat(const SeatRequest& request) {
  return WaitFor<absl::StatusOr<uint64_t>>([&](RunState& state) { return state.Seat(request); });
}

absl::StatusOr<uint64_t> Run::AttemptOf(const std::string& writer_id) {
  return WaitFor<absl::StatusOr<uint64_t>>([&](RunState& state) { return state.AttemptOf(writer_id); });
}

void Run::Announce(std::string notice) {
  Post({.work = [notice = std::move(notice)](RunState& state) { state.Announce(notice); },
        .fail = [](const absl::Status& /*reason*/) {}});
}

template <typename Result>
Result Run::WaitFor(const std::function<Result(RunState&)>& work) {
  const auto result = std::make_shared<std::promise<Result>>();
  Post({.work = [&work, result](RunState& state) { result->set_value(work(state)); },
        .fail = [result](const absl::Status& reason) { result->set_value(reason); }});
  return Aside([&] { return result->get_future().get(); });
}

template <typename T>
void Run::PostCall(const Reply<T>& reply, std::function<void(RunState&)> work) {
  if (++queued_calls_ > context_.limits.waiting_calls) {
    --queued_calls_;
    return reply.Send(
        LimitError("too many calls are queued for the run", "waiting_calls", context_.limits.waiting_calls));
  }
  Post({.work =
            [this, work = std::move(work)](RunState& state) {
              --queued_calls_;
              work(state);
            },
        .fail =
            [this, reply](const absl::Status& reason) {
              --queued_calls_;
              reply.Send(reason);
            }});
}

void Run::Post(Task task) {
  std::unique_lock lock(mu_);
  if (!closed_.ok()) {
    const absl::Status reason = closed_;
    lock.unlock();
    return task.fail(reason);
  }
  // Behind another task, a turn is already on its way.
  const bool first = tasks_.empty();
  tasks_.push_back(std::move(task));
  lock.unlock();
  if (first) runtime().Wake(shared_from_this());
}

bool Run::HasTasks() const {
  const std::lock_guard lock(mu_);
  return !tasks_.empty();
}

Needs Run::TakeTurn() {
  if (!state_) return {};
  const Time end = Clock::now() + kTurn;
  bool drained = false;
  while (state_->healthy() && !drained && Clock::now() < end) {
    if (state_->intake().AdmitNext()) continue;
    const std::optional<Task> task = NextTask();
    drained = !task;
    if (task && !task->is_for_intake) state_->intake().Conclude();
    if (task) task->work(*state_);
  }
  Needs needs = state_->healthy() ? state_->EndTurn() : Needs{};
  if (!runtime().fault().ok()) {
    Shut(runtime().fault());
    return {};
  }
  if (!state_->healthy()) {
    Reload();
    return {.turn_at = end};
  }
  if (!drained) needs.turn_at = end;
  return needs;
}

void Run::TakePass() {
  if (state_ && state_->healthy()) state_->ServeReads();
}

bool Run::HasBatchesWaiting() {
  const std::lock_guard lock(mu_);
  return (state_ && state_->intake().is_ready()) || std::ranges::any_of(tasks_, &Task::is_for_intake);
}

std::optional<Run::Task> Run::NextTask() {
  const std::lock_guard lock(mu_);
  if (tasks_.empty()) return std::nullopt;
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

void Run::Shut(const absl::Status& reason) {
  {
    const std::lock_guard lock(mu_);
    closed_.Update(reason);
  }
  if (state_) state_->Close(reason);
  state_.reset();
  while (const std::optional<Task> task = NextTask()) task->fail(reason);
}

void Run::Reload() {
  const absl::Status failure = state_->failure();
  if (absl::IsDataLoss(failure)) return TakeOutOfService(failure);
  const std::string message =
      absl::StrCat("run ", Quote(name().Get()), " goes back to what its log holds: ", failure.message());
  Log(LogLevel::kError, message);
  state_->Close(absl::IsResourceExhausted(failure) ? absl::ResourceExhaustedError(message)
                                                   : absl::UnavailableError(message));
  state_.reset();
  const absl::StatusOr<uint64_t> oldest_segment = log_->Recover();
  if (!oldest_segment.ok()) return TakeOutOfService(oldest_segment.status());
  auto state = RunState::Load(description_, context_, snapshots_, *log_, *oldest_segment);
  if (!state.ok()) return TakeOutOfService(state.status());
  state_ = *std::move(state);
}

void Run::TakeOutOfService(const absl::Status& cause) {
  const std::string message = absl::StrCat("run ", Quote(name().Get()), " is out of service: ", cause.message());
  Log(LogLevel::kError, message);
  const RunProgress progress{.run = IdentityOn(context_, description_),
                             .schema = RunSchema::Create(description_.config).value_or(std::make_shared<RunSchema>())};
  snapshots_.Withdraw(progress);
  snapshots_.Begin(std::make_shared<Revision>(progress));
  snapshots_.PublishEvaluations({});
  Shut(absl::DataLossError(message));
}

}  // namespace recmeter::server
