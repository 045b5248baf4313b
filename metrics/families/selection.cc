#include "metrics/families/selection.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "metrics/families/arguments.h"
#include "metrics/families/catalogue.h"
#include "metrics/query_kinds.h"
#include "metrics/quote.h"
#include "metrics/status_macros.h"
#include "metrics/voiding.h"

namespace recmeter {
namespace {

constexpr size_t kMaxValues = size_t{64} * kMaxTasks;  // Of a run.
constexpr const char* kDefaultCut = "10";

bool IsOfTaskTotals(Recipe recipe) { return recipe >= Recipe::kTaskSums; }

absl::Status Refusal(const Choice& choice, const std::string& why) {
  return absl::InvalidArgumentError(absl::StrCat("metric ", Quote(choice.name), " ", why));
}

absl::Status UnknownMetric(const Choice& choice) {
  std::string names;
  for (const Metric& metric : MetricsByName()) names.append(names.empty() ? "" : ", ").append(ListedName(metric));
  return absl::InvalidArgumentError(absl::StrCat("unknown metric ", Quote(choice.name), "; the metrics are ", names));
}

// The entries that `choice` selects for a task of `kind`.
absl::StatusOr<std::vector<const Metric*>> Find(const Choice& choice, TaskKind kind) {
  std::map<std::string_view, Kinds> kinds_by_name;
  std::vector<const Metric*> found;
  for (const Metric& metric : Catalogue()) {
    if (choice.name == "default" ? (metric.default_kinds & KindBit(kind)) == 0 : !Selects(choice.name, metric))
      continue;
    kinds_by_name[metric.name] |= metric.kinds;
    if ((metric.kinds & KindBit(kind)) != 0) found.push_back(&metric);
  }
  if (kinds_by_name.empty()) return UnknownMetric(choice);
  for (const auto& [name, kinds] : kinds_by_name) {
    if ((kinds & KindBit(kind)) != 0) continue;
    const auto append = [](std::string* out, TaskKind one) { out->append(KindName(one)); };
    return Refusal(choice, absl::StrCat("needs the kind ", absl::StrJoin(ListKinds(kinds), " or ", append), ", not ",
                                        std::string(KindName(kind))));
  }
  return found;
}

absl::Status CheckKeys(const Choice& choice, const std::vector<const Metric*>& metrics) {
  std::set<std::string> known;
  for (const Metric* metric : metrics) {
    for (const auto& argument : ArgumentsOf(*metric)) known.insert(argument.first);
    if (metric->name == choice.name || metrics.size() == 1) known.insert("name");
  }
  for (const auto& [key, value] : choice.arguments) {
    if (key == "name" && !known.contains(key)) {
      return Refusal(choice, absl::StrCat("stands for several metrics, which cannot all be called ", Quote(value)));
    }
    const auto is_namesake = [&](const Metric& one) { return one.name == choice.name && IsOfQueries(one.recipe); };
    if (key == "k" && !known.contains(key) && std::ranges::any_of(Catalogue(), is_namesake)) {
      return Refusal(choice, "at k needs the kind retrieval or rank");
    }
    if (!known.contains(key)) {
      return Refusal(choice, absl::StrCat("has no argument ", Quote(key), "; it has ",
                                          known.empty() ? "none" : absl::StrJoin(known, ", ")));
    }
    if (key == "name" && value.empty()) return Refusal(choice, "is given an empty name");
  }
  return absl::OkStatus();
}

// The values of one task, while their accumulators are still known by what they compute.
class TaskSelector {
 public:
  struct Pending {
    Selected value;
    Requirement requirement;
  };

  TaskSelector(const TaskConfig& task, uint32_t index, Keys keys, size_t room)
      : task_(task), index_(index), keys_(keys), room_(room) {}

  absl::Status Add(const std::string& text) {
    RECMETER_ASSIGN_OR_RETURN(Choice choice, ParseChoice(text));
    if (HasQueries(task_.kind) && choice.name == "default") choice.arguments.try_emplace("k", kDefaultCut);
    RECMETER_ASSIGN_OR_RETURN(const std::vector<const Metric*> metrics, Find(choice, task_.kind));
    RECMETER_RETURN_IF_ERROR(CheckKeys(choice, metrics));
    for (const Metric* metric : metrics) {
      if (metric->NeedsKeys() && keys_ != Keys::kPresent) {
        if (keys_ == Keys::kNotThisTime || choice.name == "default") continue;
        return Refusal(choice, "needs grouping keys, and the run has none");
      }
      const auto name = choice.arguments.find("name");
      const bool renamed = name != choice.arguments.end() && (metric->name == choice.name || metrics.size() == 1);
      RECMETER_RETURN_IF_ERROR(Expand(*metric, choice, renamed ? std::optional(name->second) : std::nullopt));
    }
    if (!HasQueries(task_.kind)) return absl::OkStatus();
    // Whatever is selected, the queries that it leaves out are counted.
    for (const Metric& metric : Catalogue()) {
      if (metric.recipe == kQueryCount) RECMETER_RETURN_IF_ERROR(Expand(metric, choice, std::nullopt));
    }
    return absl::OkStatus();
  }

  std::vector<Pending> Take() {
    for (Pending& one : values_) one.value.has_window = places_.contains({Scope::kWindow, one.value.name});
    std::ranges::stable_sort(values_, {}, [](const Pending& pending) { return pending.value.metric; });
    return std::move(values_);
  }

 private:
  absl::Status Expand(const Metric& metric, const Choice& choice, const std::optional<std::string>& given_name) {
    RECMETER_ASSIGN_OR_RETURN(Requirement requirement, ApplyArguments(metric, choice));
    Accumulator& accumulator = requirement.accumulator;
    accumulator.task = index_;
    accumulator.kind = task_.kind;
    if (IsOfQueries(metric.recipe)) RECMETER_RETURN_IF_ERROR(ShareSessions(choice, requirement));
    const std::string stem = given_name.value_or(std::string(metric.name));
    const bool shows_cut = !given_name && (choice.has_at || IsOfQueries(metric.recipe)) && accumulator.count > 0;
    const std::string whole_name = shows_cut ? absl::StrCat(stem, "@", accumulator.count) : stem;
    const uint32_t count = metric.per == Per::kTask ? 1 : metric.per == Per::kClass ? task_.classes : accumulator.count;
    for (uint32_t i = 0; i < count; ++i) {
      if (metric.per == Per::kClass) accumulator.count = static_cast<int32_t>(i);
      const std::string name = metric.per == Per::kTask ? whole_name : absl::StrCat(stem, "_", i);
      for (const Scope scope : {Scope::kWindow, Scope::kLifetime}) {
        if (!metric.Has(scope)) continue;
        const Selected value = {&metric, scope, stem, name, -1, metric.per == Per::kSegment ? i : 0};
        RECMETER_RETURN_IF_ERROR(Keep({value, requirement}, choice));
      }
    }
    return absl::OkStatus();
  }

  // A task has one set of queries.
  absl::Status ShareSessions(const Choice& choice, Requirement& own) const {
    if (task_.kind == kRankKind) own.input = {};
    const Requirement& first = values_.empty() ? own : values_.front().requirement;
    const uint32_t other_flags = own.accumulator.flags ^ first.accumulator.flags;
    if (own.input == first.input && (other_flags & (kJoinsBatches | kGlobalIds)) == 0) return absl::OkStatus();
    return Refusal(choice, "needs the same session and session_ids as the task's other metrics");
  }

  absl::Status Keep(const Pending& pending, const Choice& choice) {
    const auto [place, is_new] = places_.try_emplace({pending.value.scope, pending.value.name}, values_.size());
    if (is_new) {
      values_.push_back(pending);
      if (values_.size() <= room_) return absl::OkStatus();
      return Refusal(choice, absl::StrCat("takes the run past its limit of ", kMaxValues, " values"));
    }
    const Pending& earlier = values_[place->second];
    if (earlier.value.metric == pending.value.metric && earlier.requirement == pending.requirement) {
      return absl::OkStatus();
    }
    return Refusal(choice, absl::StrCat("would be a second value called ", Quote(pending.value.name),
                                        "; rename one with :name=..."));
  }

  const TaskConfig& task_;
  const uint32_t index_;
  const Keys keys_;
  const size_t room_;
  std::vector<Pending> values_;
  std::map<std::pair<Scope, std::string>, size_t> places_;
};

// Puts the accumulators and their inputs in the plan, in an order that does not depend on how they were listed.
void Number(std::map<Requirement, int32_t>& requirements, std::span<const SliceColumn> slice_columns, Plan& plan) {
  std::set<InputPlan> inputs;
  for (const SliceColumn& column : slice_columns) {
    for (const std::string& name : column.inputs) inputs.insert({name, /*integer=*/true});
  }
  for (const auto& entry : requirements) {
    if (!entry.first.input.name.empty()) inputs.insert(entry.first.input);
  }
  plan.inputs.assign(inputs.begin(), inputs.end());
  for (const SliceColumn& column : slice_columns) {
    std::vector<int32_t> own;
    for (const std::string& name : column.inputs) {
      const auto input = std::ranges::find(plan.inputs, InputPlan{name, /*integer=*/true});
      own.push_back(static_cast<int32_t>(input - plan.inputs.begin()));
    }
    plan.slice_columns.push_back(own.size() == 1 ? own.front() : static_cast<int32_t>(plan.SharedColumns()));
    if (own.size() > 1) plan.crosses.push_back(std::move(own));
  }
  for (auto& [requirement, number] : requirements) {
    number = static_cast<int32_t>(plan.accumulators.size());
    Accumulator& accumulator = plan.accumulators.emplace_back(requirement.accumulator);
    const auto input = std::ranges::find(plan.inputs, requirement.input);
    if (input != plan.inputs.end()) accumulator.input = static_cast<int32_t>(input - plan.inputs.begin());
    if (accumulator.recipe == Recipe::kSlices) accumulator.input = plan.slice_columns[accumulator.count];
  }
}

}  // namespace

Depth Selected::depth() const {
  if (metric->recipe == Recipe::kTaskAuc && scope == Scope::kWindow) return Depth::kStreaming;
  return IsStreaming(metric->recipe) ? Depth::kStreaming : Depth::kFull;
}

bool Selected::Matches(std::string_view wanted) const {
  const std::string_view prefix = scope == Scope::kWindow ? "window." : "lifetime.";
  if (wanted.starts_with(prefix)) wanted.remove_prefix(prefix.size());
  return wanted == name || wanted == stem || (stem == metric->name && Selects(wanted, *metric));
}

bool Selected::MatchesAny(std::span<const std::string> wanted) const {
  return wanted.empty() || std::ranges::any_of(wanted, [&](const std::string& one) { return Matches(one); });
}

Value Selected::Evaluate(const Plan& plan, const Totals& totals, size_t task) const {
  const TaskTotals& own = totals.tasks[task];
  const bool of_window = scope == Scope::kWindow;
  if (std::optional<Undefined> why = WhyVoid(plan, task, of_window ? own.window_census : own.lifetime_census,
                                             accumulator < 0 ? nullptr : &plan.accumulators[accumulator])) {
    return *std::move(why);
  }
  if (accumulator < 0) return metric->formula({own, scope, {}, {}, of_window ? own.window : own.lifetime});
  const Accumulated& value = totals.accumulated[accumulator];
  const std::span<const Sums> all = of_window ? value.window : value.lifetime;
  return metric->formula({own, scope, plan.accumulators[accumulator], all, all[bin]});
}

absl::StatusOr<Selection> Select(std::span<const TaskConfig> tasks, Keys keys,
                                 const std::vector<SliceColumn>& slice_columns) {
  Selection selection{.plan = {.keeps_keys = keys == Keys::kPresent}};
  std::vector<std::vector<TaskSelector::Pending>> pending;
  std::map<Requirement, int32_t> requirements;
  size_t room = kMaxValues;
  for (const TaskConfig& task : tasks) {
    const auto index = static_cast<uint32_t>(pending.size());
    TaskSelector selector(task, index, keys, room);
    absl::Status status = task.metrics.empty() ? selector.Add("default") : absl::OkStatus();
    for (const std::string& text : task.metrics) {
      if (status.ok()) status = selector.Add(text);
    }
    if (!status.ok()) {
      return absl::InvalidArgumentError(absl::StrCat("task ", Quote(task.name), ": ", status.message()));
    }
    TaskPlan& plan = selection.plan.tasks.emplace_back(
        TaskPlan{.kind = task.kind, .auc = false, .classes = task.classes, .positive_label = task.positive_label});
    plan.graded = slice_columns.empty();
    for (const auto& [value, requirement] : pending.emplace_back(selector.Take())) {
      plan.graded &= (requirement.accumulator.flags & kBounded) != 0;
      plan.auc |= value.metric->recipe == Recipe::kTaskAuc;
      plan.grouped_auc |= value.metric->recipe == Recipe::kTaskGroups;
      if (!IsOfTaskTotals(value.metric->recipe)) requirements.emplace(requirement, 0);
    }
    plan.graded &= !pending.back().empty();
    room -= pending.back().size();
    for (int32_t column = 0; (kRanked & KindBit(task.kind)) != 0 && column < std::ssize(slice_columns); ++column) {
      requirements.emplace(Requirement{{index, Recipe::kSlices, task.kind, column}, {}}, 0);
    }
  }
  Number(requirements, slice_columns, selection.plan);
  for (auto& values : pending) {
    std::vector<Selected>& selected = selection.tasks.emplace_back();
    for (auto& [value, requirement] : values) {
      if (!IsOfTaskTotals(value.metric->recipe)) value.accumulator = requirements.at(requirement);
      selected.push_back(std::move(value));
    }
  }
  return selection;
}

bool NamesGroupedMetric(const TaskConfig& task) {
  return std::ranges::any_of(task.metrics, [](const std::string& text) {
    const std::string name = text.substr(0, text.find(':'));
    return std::ranges::any_of(Catalogue(), [&](const Metric& one) { return one.NeedsKeys() && Selects(name, one); });
  });
}

}  // namespace recmeter
