#include "server/rpc/join_codec.h"

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "metrics/status_macros.h"
#include "metrics/voiding.h"
#include "server/rpc/codec.h"

namespace recmeter::server {
namespace {

bool IsRanked(const TaskConfig& task) { return (kRanked & KindBit(task.kind)) != 0; }

// With those that other daemons have.
std::set<std::string> RankedTasks(const Reading& result) {
  const RunConfig& config = result.snapshot.progress().schema->config();
  std::set<std::string> names;
  const auto add = [&](const std::vector<TaskConfig>& tasks) {
    for (const TaskConfig& task : tasks) {
      if (IsRanked(task)) names.insert(task.name);
    }
  };
  add(config.tasks);
  if (config.spread) add(config.spread->other_tasks);
  return names;
}

void EncodeTaskNames(const std::set<std::string>& a, const std::set<std::string>& b,
                     v1::CompareEvaluationsResponse& out) {
  for (const std::string& task : a) {
    if (!b.contains(task)) out.add_tasks_only_a(task);
  }
  for (const std::string& task : b) {
    if (!a.contains(task)) out.add_tasks_only_b(task);
  }
  out.set_shared_tasks(static_cast<uint32_t>(a.size()) - out.tasks_only_a_size());
}

void EncodeIds(const kept::SomeIds& ids, v1::ExampleIds& out) {
  out.set_count(ids.count);
  out.mutable_examples()->Add(ids.examples.begin(), ids.examples.end());
}

void EncodeSide(const Reading& result, v1::Snapshot& out) {
  Encode(result, out);
  out.clear_tasks();
  out.clear_ranks();
}

std::optional<Undefined> WhySideIsVoid(const Reading& result, uint32_t task) {
  return WhyVoid(result.snapshot.progress().schema->plan(), task, result.snapshot.totals->tasks[task].window_census);
}

// With a reason why a side's values are void, so are the differences.
template <typename Message>
void EncodePaired(const kept::PairedRows& paired, const std::optional<Undefined>& void_a,
                  const std::optional<Undefined>& void_b, Message& out) {
  out.set_rows(paired.rows);
  out.set_units(paired.comparison.units);
  for (const Difference& one : paired.comparison.differences) {
    const std::optional<Undefined>& why = void_a ? void_a : void_b;
    Encode(why ? Difference{one.name, void_a ? *void_a : one.a, void_b ? *void_b : one.b, *why, *why} : one,
           *out.add_differences());
  }
}

}  // namespace

std::vector<TaskPair> SharedTasks(const RunSchema& a, const RunSchema& b,
                                  const v1::CompareEvaluationsRequest& request) {
  const std::set<std::string_view> named(request.tasks().begin(), request.tasks().end());
  const auto is_wanted = [&](const TaskConfig& task) {
    return IsRanked(task) && (named.empty() || named.contains(task.name));
  };
  std::map<std::string_view, uint32_t> of_a;
  for (uint32_t task = 0; task < a.config().tasks.size(); ++task) {
    if (is_wanted(a.config().tasks[task])) of_a[a.config().tasks[task].name] = task;
  }
  std::vector<TaskPair> pairs;
  for (uint32_t task = 0; task < b.config().tasks.size(); ++task) {
    const auto found = of_a.find(b.config().tasks[task].name);
    if (found != of_a.end() && is_wanted(b.config().tasks[task])) pairs.push_back({found->second, task});
  }
  return pairs;
}

absl::Status EncodeJoin(const kept::Join& join, const Reading& a, const Reading& b, const std::vector<TaskPair>& tasks,
                        bool with_slices, v1::CompareEvaluationsResponse& out) {
  EncodeSide(a, *out.mutable_a());
  EncodeSide(b, *out.mutable_b());
  out.set_shared_ids(join.shared_ids());
  EncodeIds(join.only_a(), *out.mutable_only_a());
  EncodeIds(join.only_b(), *out.mutable_only_b());
  EncodeTaskNames(RankedTasks(a), RankedTasks(b), out);
  out.set_clustered(join.clustered());
  const RunProgress& sliced = (join.has_slices_of_b() ? b : a).snapshot.progress();
  for (const TaskPair& pair : tasks) {
    const std::optional<Undefined> void_a = WhySideIsVoid(a, pair.a);
    const std::optional<Undefined> void_b = WhySideIsVoid(b, pair.b);
    RECMETER_ASSIGN_OR_RETURN(const kept::PairedTask paired, join.Compare(pair.a, pair.b, with_slices));
    v1::TaskComparison& task = *out.add_tasks();
    task.set_name(b.snapshot.progress().schema->config().tasks[pair.b].name);
    EncodePaired(paired.all, void_a, void_b, task);
    EncodeIds(paired.differing, *task.mutable_differing());
    for (const kept::PairedSlice& slice : paired.slices) {
      v1::SliceComparison& added = *task.add_slices();
      added.set_column(sliced.schema->slice_columns()[slice.column].name);
      added.set_value(slice.value);
      added.set_name(sliced.slice_names.Of(*sliced.schema, slice.column, slice.value));
      EncodePaired(slice.paired, void_a, void_b, added);
    }
    task.set_omitted_slices(paired.omitted_slices);
  }
  return absl::OkStatus();
}

}  // namespace recmeter::server
