#include "client/core/spread_request.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/core/kinds.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "recmeter/v1/service.pb.h"

namespace recmeter::client {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

std::map<std::string, size_t> PartsByTask(const v1::RunInfo& run) {
  std::map<std::string, size_t> parts;
  for (int task = 0; task < run.config().tasks_size(); ++task) {
    parts.emplace(run.config().tasks(task).name(), run.config().spread().parts(task));
  }
  return parts;
}

const v1::RunPart& PartAt(const v1::RunInfo& run, size_t part) { return run.parts(static_cast<int>(part)); }

// Those that a comparison of two runs takes by itself.
std::vector<std::string> SharedTasks(const v1::RunInfo& run, const v1::RunInfo& other) {
  std::set<std::string> theirs;
  for (const v1::TaskConfig& task : other.config().tasks()) {
    if (IsRanked(task.kind())) theirs.insert(task.name());
  }
  std::vector<std::string> shared;
  for (const v1::TaskConfig& task : run.config().tasks()) {
    if (IsRanked(task.kind()) && theirs.contains(task.name())) shared.push_back(task.name());
  }
  return shared;
}

absl::Status CheckSameDaemons(const std::vector<std::string>& tasks, const v1::RunInfo& run, const v1::RunInfo& other) {
  const std::map<std::string, size_t> ours = PartsByTask(run);
  const std::map<std::string, size_t> theirs = PartsByTask(other);
  for (const std::string& task : tasks) {
    if (!ours.contains(task) || !theirs.contains(task)) continue;
    const v1::RunPart& part = PartAt(other, theirs.at(task));
    if (!part.has_run()) return absl::UnavailableError(part.fault());
    if (part.server() == PartAt(run, ours.at(task)).server()) continue;
    return absl::FailedPreconditionError(absl::StrFormat(
        "runs %s and %s have task %s on different daemons, and only one daemon can compare them; give both jobs the "
        "same tasks and the same list of daemons",
        Quoted(run.name()), Quoted(other.name()), Quoted(task)));
  }
  return absl::OkStatus();
}

// It passes over a field that the message lacks.
void SetTextField(Message& message, const std::string& name, const std::string& text) {
  const FieldDescriptor* const field = message.GetDescriptor()->FindFieldByName(name);
  if (field != nullptr) message.GetReflection()->SetString(&message, field, text);
}

}  // namespace

std::string TextField(const Message& message, const std::string& name) {
  const FieldDescriptor* const field = message.GetDescriptor()->FindFieldByName(name);
  return field == nullptr ? "" : message.GetReflection()->GetString(message, field);
}

void TakeTasksOf(const v1::Snapshot& evaluation, v1::RunInfo& run) {
  std::map<std::string, v1::TaskKind> kinds;  // A snapshot has none.
  for (const v1::TaskConfig& task : run.config().tasks()) kinds.emplace(task.name(), task.kind());
  v1::RunConfig& config = *run.mutable_config();
  config.Clear();
  for (const v1::TaskSnapshot& task : evaluation.tasks()) {
    v1::TaskConfig& added = *config.add_tasks();
    added.set_name(task.name());
    added.set_kind(kinds[task.name()]);
    config.mutable_spread()->add_parts(0);
  }
  for (const v1::SnapshotPart& part : evaluation.parts()) {
    const auto home = std::ranges::find(run.parts(), part.server(), &v1::RunPart::server) - run.parts().begin();
    if (home == run.parts_size()) {
      if (!part.has_snapshot()) continue;
      v1::RunPart& spill = *run.add_parts();
      spill.set_server(part.server());
      spill.mutable_run()->set_name(part.snapshot().run());
    }
    for (const uint32_t task : part.tasks()) {
      config.mutable_spread()->set_parts(static_cast<int>(task), static_cast<uint32_t>(home));
    }
  }
}

absl::StatusOr<std::vector<Errand>> DivideRequest(const Message& request, const v1::RunInfo& run,
                                                  const v1::RunInfo* other) {
  const google::protobuf::Reflection& reflection = *request.GetReflection();
  const FieldDescriptor* const list = request.GetDescriptor()->FindFieldByName("tasks");
  std::vector<std::string> tasks;
  for (const char* const field : {"task", "task_a", "task_b"}) {
    if (std::string task = TextField(request, field); !task.empty()) tasks.push_back(std::move(task));
  }
  for (int index = 0; list != nullptr && index < reflection.FieldSize(request, list); ++index) {
    tasks.push_back(reflection.GetRepeatedString(request, list, index));
  }
  if (other != nullptr) {
    if (tasks.empty()) tasks = SharedTasks(run, *other);
    CLIENT_RETURN_IF_ERROR(CheckSameDaemons(tasks, run, *other));
  }

  const std::map<std::string, size_t> parts = PartsByTask(run);
  std::map<size_t, std::vector<std::string>> tasks_by_part;
  for (const std::string& task : tasks) {
    if (!parts.contains(task)) return absl::InvalidArgumentError("the run has no task " + Quoted(task));
    tasks_by_part[parts.at(task)].push_back(task);
  }
  if (tasks_by_part.size() > 1 && list == nullptr) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "tasks %s and %s are on different daemons, and only one daemon can compare them; open the run with "
        "together=[[%s, %s]], or `recmeter send` it with --together",
        Quoted(tasks[0]), Quoted(tasks[1]), Quoted(tasks[0]), Quoted(tasks[1])));
  }
  if (tasks.empty() && request.GetDescriptor() == v1::GetCurvesRequest::descriptor()) {
    if (parts.size() > 1 && run.parts_size() > 1)
      return absl::InvalidArgumentError("no task is named, and the run has several");
    tasks_by_part.try_emplace(parts.empty() ? 0 : parts.begin()->second);
  }
  if (tasks.empty() && other != nullptr) tasks_by_part.try_emplace(0);  // The other run may have no further part.
  const bool is_for_all = tasks_by_part.empty();
  for (int part = 0; part < run.parts_size() && is_for_all; ++part) tasks_by_part.try_emplace(part);

  std::vector<Errand> errands;
  for (const auto& [part, own] : tasks_by_part) {
    Message& asked =
        *errands.emplace_back(Errand{.part = part, .request = std::unique_ptr<Message>(request.New())}).request;
    asked.CopyFrom(request);
    SetTextField(asked, "run", PartAt(run, part).run().name());
    SetTextField(asked, "run_id", PartAt(run, part).run().run_id());
    if (list == nullptr) continue;
    reflection.ClearField(&asked, list);
    for (const std::string& task : own) reflection.AddString(&asked, list, task);
  }
  return errands;
}

absl::Status AimAtEvaluation(const v1::Snapshot& evaluation, const std::string& server, const std::string& prefix,
                             Message& request) {
  for (const v1::SnapshotPart& part : evaluation.parts()) {
    if (part.server() != server) continue;
    if (!part.fault().empty())
      return absl::FailedPreconditionError("run " + Quoted(evaluation.run()) + ": " + part.fault());
    SetTextField(request, prefix + "run", part.snapshot().run());
    const FieldDescriptor* const field = request.GetDescriptor()->FindFieldByName(prefix + "evaluation");
    Choose(part.snapshot().evaluation(),
           static_cast<v1::EvaluationChoice&>(*request.GetReflection()->MutableMessage(&request, field)));
  }
  return absl::OkStatus();
}

bool AlignHistories(std::vector<Errand>& errands, const v1::RunInfo& run) {
  std::set<int64_t> ends;
  for (const Errand& errand : errands) {
    if (errand.request->GetDescriptor() != v1::GetHistoryRequest::descriptor()) return false;
    if (static_cast<const v1::GetHistoryRequest&>(*errand.request).max_points() == 0) return false;
    const auto& points = static_cast<const v1::GetHistoryResponse&>(*errand.response).points();
    if (points.empty() || !points.rbegin()->has_step() || !PartAt(run, errand.part).fault().empty()) continue;
    ends.insert(points.rbegin()->step());
  }
  if (ends.size() < 2) return false;
  for (Errand& errand : errands) static_cast<v1::GetHistoryRequest&>(*errand.request).set_max_step(*ends.begin());
  return true;
}

}  // namespace recmeter::client
