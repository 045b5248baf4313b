#include "client/core/spread_merge.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/core/spread_run.h"
#include "client/core/trainer/text.h"
#include "google/protobuf/util/time_util.h"
#include "recmeter/v1/service.pb.h"

namespace recmeter::client {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using PartAnswers = std::vector<PartAnswer>;

bool IsTaskList(const FieldDescriptor& field) {
  return field.is_repeated() && field.message_type() != nullptr && field.name() == "tasks";
}

v1::Snapshot& SnapshotOf(const PartAnswer& answer) { return static_cast<v1::Snapshot&>(*answer.message); }

std::string From(const PartAnswer& answer) { return "recmeterd at " + Printable(answer.server); }

bool IsLaterResult(const v1::Snapshot& one, const v1::Snapshot& other) {
  if (one.start_stamp() != other.start_stamp()) return one.start_stamp() > other.start_stamp();
  // Each name has ordinals of its own.
  if (one.evaluation().name() != other.evaluation().name()) return one.time() > other.time();
  return one.evaluation().ordinal() > other.evaluation().ordinal();
}

// Parts of an earlier start, or of an earlier evaluation, must not pass for the latest's.
void DropOutdated(PartAnswers& answers) {
  const v1::Snapshot* latest = &SnapshotOf(*std::ranges::find_if(answers, &PartAnswer::message));
  for (const PartAnswer& one : answers) {
    if (one.IsOfRun() && IsLaterResult(SnapshotOf(one), *latest)) latest = &SnapshotOf(one);
  }
  for (PartAnswer& one : answers) {
    if (one.message == nullptr || IdentityOf(SnapshotOf(one)) == IdentityOf(*latest)) continue;
    one.fault = From(one) + (SnapshotOf(one).has_evaluation() ? " has only an earlier evaluation"
                                                              : " has no part of this start of the job");
    one.message = nullptr;
  }
}

// An evaluation beside the run may have more or fewer parts than the run, so only its tasks tell whether it lacks any.
// Says if it does, and otherwise drops the daemons that had nothing of it.
bool SettleTasksOfEvaluation(PartAnswers& answers) {
  const v1::Snapshot& first = SnapshotOf(*std::ranges::find_if(answers, &PartAnswer::message));
  if (!first.has_evaluation() || first.tasks().empty()) return false;  // A comparison leaves them out.
  int64_t tasks = 0;
  for (const PartAnswer& one : answers) tasks += one.message != nullptr ? SnapshotOf(one).tasks_size() : 0;
  if (tasks < first.tasks_size() + int64_t{first.tasks_elsewhere()}) return true;
  std::erase_if(answers, [](const PartAnswer& one) { return one.message == nullptr; });
  return false;
}

void Unite(const google::protobuf::RepeatedField<uint32_t>& more, google::protobuf::RepeatedField<uint32_t>& ranks) {
  std::set<uint32_t> all(ranks.begin(), ranks.end());
  all.insert(more.begin(), more.end());
  ranks.Assign(all.begin(), all.end());
}

void TakeWorst(const v1::Snapshot& part, v1::Snapshot& whole) {
  whole.set_incomplete(whole.incomplete() || part.incomplete());
  whole.set_dropped_rows(std::max(whole.dropped_rows(), part.dropped_rows()));
  whole.set_dropped_batches(std::max(whole.dropped_batches(), part.dropped_batches()));
  whole.set_refused_rows(std::max(whole.refused_rows(), part.refused_rows()));
  whole.set_refused_batches(std::max(whole.refused_batches(), part.refused_batches()));
  whole.set_late_rows(std::max(whole.late_rows(), part.late_rows()));
  whole.set_conflicting_rows(std::max(whole.conflicting_rows(), part.conflicting_rows()));
  if (whole.age() < part.age()) *whole.mutable_age() = part.age();
  if (!part.outdated().empty()) whole.set_outdated(part.outdated());
  Unite(part.missing_ranks(), *whole.mutable_missing_ranks());
  Unite(part.absent_ranks(), *whole.mutable_absent_ranks());
}

void MergeSnapshots(const v1::RunConfig& whole, PartAnswers answers, v1::Snapshot& out) {
  DropOutdated(answers);
  const bool lacks_tasks = SettleTasksOfEvaluation(answers);
  google::protobuf::RepeatedPtrField<v1::TaskSnapshot> tasks;
  std::vector<v1::SnapshotPart> parts(answers.size());
  for (size_t index = 0; index < answers.size(); ++index) {
    parts[index].set_server(answers[index].server);
    parts[index].set_fault(answers[index].fault);
  }
  std::vector<int> taken(answers.size());
  for (int task = 0; task < whole.tasks_size(); ++task) {
    const auto answer = std::ranges::find(answers, size_t{whole.spread().parts(task)}, &PartAnswer::part);
    if (answer == answers.end()) continue;
    const size_t index = answer - answers.begin();
    const std::string& name = whole.tasks(task).name();
    if (answer->message == nullptr) {
      tasks.Add()->set_name(name);
    } else if (v1::Snapshot& has = SnapshotOf(*answer);
               taken[index] < has.tasks_size() && has.tasks(taken[index]).name() == name) {
      tasks.Add()->Swap(has.mutable_tasks(taken[index]++));
    } else {
      continue;
    }
    parts[index].add_tasks(tasks.size() - 1);
  }
  for (size_t index = 0; index < answers.size(); ++index) {
    if (answers[index].message == nullptr) continue;
    v1::Snapshot& rest = *parts[index].mutable_snapshot();
    rest.Swap(&SnapshotOf(answers[index]));
    // A job that evaluates beside the run may have other tasks, or have them on other daemons.
    for (int task = taken[index]; task < rest.tasks_size(); ++task) {
      if (std::ranges::count(tasks, rest.tasks(task).name(), &v1::TaskSnapshot::name) > 0) continue;
      tasks.Add()->Swap(rest.mutable_tasks(task));
      parts[index].add_tasks(tasks.size() - 1);
    }
    rest.clear_tasks();
    rest.clear_tasks_elsewhere();
    if (!answers[index].fault.empty()) rest.set_incomplete(true);
  }

  // The slowest of the sound ones speaks for all.
  const auto order = [](const v1::SnapshotPart& part) {
    return std::tuple(!part.has_snapshot(), !part.fault().empty(), part.snapshot().rows());
  };
  out = std::ranges::min_element(parts, {}, order)->snapshot();
  out.set_run(std::ranges::find_if(parts, &v1::SnapshotPart::has_snapshot)->snapshot().run());
  out.mutable_tasks()->Swap(&tasks);
  out.clear_sequence();
  if (lacks_tasks) out.set_incomplete(true);
  std::vector<std::string> ids;
  for (v1::SnapshotPart& part : parts) {
    ids.push_back(part.has_snapshot() ? part.snapshot().run_id() : answers[ids.size()].run_id);
    out.set_sequence(out.sequence() + part.snapshot().sequence());
    part.has_snapshot() ? TakeWorst(part.snapshot(), out) : out.set_incomplete(true);
    *out.add_parts() = std::move(part);
  }
  out.set_run_id(absl::StrJoin(ids, kBetweenRunIds));
}

void MergeRewinds(const PartAnswers& answers, v1::RewindRunResponse& out) {
  out.set_rows(INT64_MAX);
  for (const PartAnswer& answer : answers) {
    const auto& part = static_cast<const v1::RewindRunResponse&>(*answer.message);
    out.set_rows(std::min(out.rows(), part.rows()));
    out.set_missing_rows(std::max(out.missing_rows(), part.missing_rows()));
    out.set_window_lost(out.window_lost() || part.window_lost());
    Unite(part.short_ranks(), *out.mutable_short_ranks());
  }
}

// Calls `visit` with the place of each answer that has a message, and each entry of its list.
template <typename Visit>
void ForEachEntry(const PartAnswers& answers, const FieldDescriptor* list, const Visit& visit) {
  for (size_t index = 0; index < answers.size(); ++index) {
    Message* const message = answers[index].message;
    for (int entry = 0; message != nullptr && entry < message->GetReflection()->FieldSize(*message, list); ++entry) {
      visit(index, *message->GetReflection()->MutableRepeatedMessage(message, list, entry));
    }
  }
}

void ChainTasks(const v1::RunConfig& whole, const PartAnswers& answers, const FieldDescriptor* list, Message& out) {
  std::map<std::string_view, int> places;
  for (int task = 0; task < whole.tasks_size(); ++task) places.emplace(whole.tasks(task).name(), task);
  const FieldDescriptor* const name = list->message_type()->FindFieldByName("name");
  std::multimap<int, Message*> entries;
  ForEachEntry(answers, list, [&](size_t /*index*/, Message& entry) {
    const auto place = places.find(entry.GetReflection()->GetString(entry, name));
    entries.emplace(place == places.end() ? whole.tasks_size() : place->second, &entry);
  });
  for (const auto& [place, entry] : entries)
    entry->GetReflection()->Swap(entry, out.GetReflection()->AddMessage(&out, list));
}

// Which entries of the parts' lists are one.
struct Occasion {
  explicit Occasion(const Message& entry) {
    const Descriptor* const type = entry.GetDescriptor();
    const google::protobuf::Reflection& read = *entry.GetReflection();
    const auto& snapshot = static_cast<const v1::Snapshot&>(
        type == v1::Snapshot::descriptor() ? entry : read.GetMessage(entry, type->FindFieldByName("snapshot")));
    time = google::protobuf::util::TimeUtil::TimestampToNanoseconds(snapshot.time());
    if (snapshot.has_evaluation()) {
      key =
          absl::StrCat(snapshot.start_stamp(), " ", snapshot.evaluation().ordinal(), " ", snapshot.evaluation().name());
    } else if (const FieldDescriptor* const step = type->FindFieldByName("step"); read.HasField(entry, step)) {
      position = read.GetInt64(entry, step);
      key = absl::StrCat("step ", *position);
    } else {
      position = snapshot.rows();
      key = absl::StrCat("rows ", *position);
    }
  }

  std::string key;
  std::optional<int64_t> position;
  int64_t time = 0;
};

void JoinEntries(const v1::RunConfig& whole, const PartAnswers& answers, const FieldDescriptor* list, Message& out) {
  PartAnswers absent = answers;
  for (PartAnswer& one : absent) {
    if (std::exchange(one.message, nullptr) != nullptr) one.fault = From(one) + " has not recorded this";
  }
  std::vector<std::pair<Occasion, PartAnswers>> joined;
  std::map<std::pair<std::string, int>, size_t> places;  // Steps may start again, so a key's repeats are counted.
  std::vector<std::map<std::string, int>> repeats(answers.size());
  std::vector<std::optional<int64_t>> reached(answers.size());
  bool is_by_position = true;  // Otherwise the daemons' clocks must do.
  ForEachEntry(answers, list, [&](size_t index, Message& entry) {
    const Occasion occasion(entry);
    is_by_position =
        is_by_position && occasion.position && std::exchange(reached[index], occasion.position) <= occasion.position;
    const auto [place, is_new] = places.try_emplace({occasion.key, repeats[index][occasion.key]++}, joined.size());
    if (is_new) joined.emplace_back(occasion, absent);
    PartAnswer& own = joined[place->second].second[index];
    own.fault.clear();
    own.message = &entry;
  });
  std::ranges::stable_sort(
      joined, {}, [&](const auto& one) { return is_by_position ? one.first.position.value_or(0) : one.first.time; });
  for (auto& [occasion, entries] : joined) {
    if (std::ranges::none_of(entries, &PartAnswer::IsOfRun)) continue;
    MergeAnswers(whole, std::move(entries), *out.GetReflection()->AddMessage(&out, list));
  }
}

}  // namespace

bool HasSnapshots(const Descriptor& type) {
  if (&type == v1::Snapshot::descriptor()) return true;
  if (&type == v1::RunInfo::descriptor()) return false;
  for (int index = 0; index < type.field_count(); ++index) {
    const Descriptor* const inner = type.field(index)->message_type();
    if (inner != nullptr && HasSnapshots(*inner)) return true;
  }
  return false;
}

void MergeAnswers(const v1::RunConfig& whole, PartAnswers answers, Message& out) {
  const Descriptor* const type = out.GetDescriptor();
  if (type == v1::Snapshot::descriptor())
    return MergeSnapshots(whole, std::move(answers), static_cast<v1::Snapshot&>(out));
  if (type == v1::RewindRunResponse::descriptor())
    return MergeRewinds(answers, static_cast<v1::RewindRunResponse&>(out));
  const google::protobuf::Reflection& reflection = *out.GetReflection();
  Message& first = *std::ranges::find_if(answers, &PartAnswer::message)->message;
  for (int index = 0; index < type->field_count(); ++index) {
    const FieldDescriptor* const field = type->field(index);
    if (IsTaskList(*field)) {
      ChainTasks(whole, answers, field, out);
    } else if (field->message_type() == nullptr || !HasSnapshots(*field->message_type())) {
      continue;
    } else if (field->is_repeated()) {
      JoinEntries(whole, answers, field, out);
    } else {
      PartAnswers inner = answers;
      for (PartAnswer& one : inner) {
        if (one.message != nullptr) one.message = reflection.MutableMessage(one.message, field);
      }
      MergeAnswers(whole, std::move(inner), *reflection.MutableMessage(&out, field));
    }
    reflection.ClearField(&first, field);
  }
  out.MergeFrom(first);
}

}  // namespace recmeter::client
