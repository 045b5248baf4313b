#include "server/rpc/history_codec.h"

#include <algorithm>
#include <limits>
#include <set>
#include <unordered_map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "metrics/status_macros.h"
#include "server/base/names.h"
#include "server/model/interval_values.h"
#include "server/rpc/codec.h"
#include "server/rpc/service.h"

namespace recmeter::server {
namespace {

using MetricValues = google::protobuf::RepeatedPtrField<v1::MetricValue>;

constexpr size_t kLargestHistoryPage = size_t{2} << 20;
constexpr size_t kLargestWholeHistory = size_t{32} << 20;

int64_t NanosecondsOf(const google::protobuf::Timestamp& time) {
  constexpr int64_t kPerSecond = 1'000'000'000;
  constexpr int64_t kMostSeconds = std::numeric_limits<int64_t>::max() / kPerSecond - 3;
  return std::clamp(time.seconds(), -kMostSeconds, kMostSeconds) * kPerSecond + time.nanos();
}

MetricValues& ValuesIn(v1::TaskSnapshot& task, Scope scope) {
  return scope == Scope::kWindow ? *task.mutable_window() : *task.mutable_lifetime();
}

// One call of GetHistory.
class HistoryPage {
 public:
  static absl::StatusOr<HistoryPage> Create(const v1::GetHistoryRequest& request, std::shared_ptr<const Revision> now) {
    HistoryPage page(request, std::move(now));
    RECMETER_RETURN_IF_ERROR(page.ChooseValues());
    if (request.has_min_step()) page.query_.min_step = request.min_step();
    if (request.has_max_step()) page.query_.max_step = request.max_step();
    if (request.has_min_time()) page.query_.min_time_ns = NanosecondsOf(request.min_time());
    if (request.has_max_time()) page.query_.max_time_ns = NanosecondsOf(request.max_time());
    page.query_.max_points = request.max_points();
    if (request.page_token().empty()) return page;
    // The ordinal and the sequence number of the last point given, and how many more are wanted.
    const std::vector<std::string> fields = absl::StrSplit(request.page_token(), '.');
    uint32_t more = 0;
    if (fields.size() != 3 || !absl::SimpleAtoi(fields[0], &page.query_.after_ordinal.emplace()) ||
        !absl::SimpleAtoi(fields[1], &page.after_sequence_) || !absl::SimpleAtoi(fields[2], &more)) {
      return absl::InvalidArgumentError("the page token is not one that GetHistory gave");
    }
    page.query_.max_points = more;
    return page;
  }

  Detail most_detail() const { return most_detail_; }

  absl::StatusOr<v1::GetHistoryResponse> Read(HistoryStore& store) const {
    RECMETER_ASSIGN_OR_RETURN(const std::vector<Heading> headings, store.Headings(run().run->id));
    RECMETER_ASSIGN_OR_RETURN(const std::vector<PointRange> ranges, Choose(store, headings));
    v1::GetHistoryResponse out;
    const size_t most_bytes = std::min<size_t>(request_.page_bytes(), kLargestHistoryPage);
    size_t bytes = 0;
    for (size_t i = 0; i < ranges.size(); ++i) {
      RECMETER_ASSIGN_OR_RETURN(*out.add_points(), ReadPoint(store, ranges[i]));
      bytes += out.points().rbegin()->ByteSizeLong();
      if (most_bytes == 0 || bytes < most_bytes || i + 1 == ranges.size()) continue;
      out.set_next_page_token(absl::StrCat(ranges[i].last.ordinal, ".", ranges[i].last.sequence, ".",
                                           query_.max_points == 0 ? 0 : query_.max_points - (i + 1)));
      return out;
    }
    RECMETER_ASSIGN_OR_RETURN(const std::vector<Spike> spikes, store.Spikes(run().run->id, Sight::kTasks));
    AddSpikes(spikes, out);
    return out;
  }

 private:
  HistoryPage(v1::GetHistoryRequest request, std::shared_ptr<const Revision> now)
      : request_(std::move(request)), now_(std::move(now)) {}

  const RunProgress& run() const { return now_->progress(); }
  const RunSchema& schema() const { return *run().schema; }

  absl::Status ChooseValues() {
    const std::set<std::string> names(request_.metrics().begin(), request_.metrics().end());
    std::set<std::string_view> of_intervals;
    for (size_t task = 0; task < schema().plan().tasks.size(); ++task) {
      for (const std::string_view name : IntervalNames(schema().plan(), task)) of_intervals.insert(name);
    }
    for (const std::string& name : names) {
      bool found = false;
      for (const std::string_view value : of_intervals) {
        if (!MatchesInterval(name, value)) continue;
        found = true;
        interval_names_.insert(value);
      }
      if (found) continue;
      if (name.starts_with("interval.")) {
        return absl::InvalidArgumentError(absl::StrCat("the run has no metric ", Quote(name), "; an interval has ",
                                                       absl::StrJoin(of_intervals, ", ", absl::StreamFormatter())));
      }
      RECMETER_RETURN_IF_ERROR(schema().DepthFor({&name, 1}).status());
    }
    if (names.empty()) interval_names_ = of_intervals;

    const std::vector<std::string> wanted(names.begin(), names.end());
    Detail least = interval_names_.empty() ? Detail::kFull : Detail::kSums;
    for (size_t task = 0; task < schema().plan().tasks.size(); ++task) {
      std::vector<const Selected*>& chosen = values_.emplace_back();
      for (const Selected& value : schema().metrics(task)) {
        if (!value.MatchesAny(wanted)) continue;
        chosen.push_back(&value);
        least = std::min(least, DetailOf(value));
        most_detail_ = std::max(most_detail_, DetailOf(value));
      }
    }
    query_.least_detail = request_.page_bytes() == 0 ? most_detail_ : std::min(least, most_detail_);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<PointRange>> Choose(HistoryStore& store, const std::vector<Heading>& headings) const {
    const auto is_last_given = [&](const Heading& one) {
      return one.ordinal == query_.after_ordinal && one.sequence == after_sequence_;
    };
    if (query_.after_ordinal && std::ranges::none_of(headings, is_last_given)) {
      return absl::AbortedError("the history was thinned or rewound between two pages; ask again");
    }
    std::vector<PointRange> ranges = Pick(headings, query_);
    if (request_.page_bytes() != 0 || ranges.empty()) return ranges;
    RECMETER_ASSIGN_OR_RETURN(const v1::HistoryPoint newest, ReadPoint(store, ranges.back()));
    HistoryQuery fewer = query_;
    fewer.max_points = std::clamp<size_t>(kLargestWholeHistory / newest.ByteSizeLong(), 1, ranges.size());
    return Pick(headings, fewer);
  }

  absl::StatusOr<v1::HistoryPoint> ReadPoint(HistoryStore& store, const PointRange& range) const {
    const Sight sight = interval_names_.empty() ? Sight::kNoSums : request_.parts() ? Sight::kParts : Sight::kTasks;
    RECMETER_ASSIGN_OR_RETURN(const HistoryPoint point, store.Load(run().run->id, range, sight));
    v1::HistoryPoint out;
    v1::Snapshot& snapshot = *out.mutable_snapshot();
    const size_t sum_count = point.interval.tasks.size();
    if (!snapshot.ParseFromString(point.snapshot) || snapshot.tasks_size() != std::ssize(values_) ||
        (sum_count != 0 && sum_count != values_.size())) {
      return absl::DataLossError(
          absl::StrCat("the history database holds a damaged point, of sequence number ", point.sequence));
    }
    snapshot.set_run(run().run->name->Get());
    snapshot.set_attempt(point.attempt);
    if (point.step) out.set_step(*point.step);
    if (point.interval.steps) out.set_first_step(point.interval.steps->first);
    for (size_t task = 0; task < values_.size(); ++task) {
      v1::TaskSnapshot& own = *snapshot.mutable_tasks(static_cast<int>(task));
      for (const Scope scope : {Scope::kWindow, Scope::kLifetime}) {
        if (point.detail != Detail::kFull || !request_.metrics().empty()) {
          KeepChosen(values_[task], scope, point.detail, ValuesIn(own, scope));
        }
      }
      if (sum_count != 0) AddInterval(point.interval, task, own);
    }
    return out;
  }

  // Also names those that were not read.
  static void KeepChosen(const std::vector<const Selected*>& chosen, Scope scope, Detail detail, MetricValues& values) {
    MetricValues stored;
    stored.Swap(&values);
    std::unordered_map<std::string_view, const v1::MetricValue*> by_name;
    for (const v1::MetricValue& value : stored) by_name[value.name()] = &value;
    for (const Selected* const value : chosen) {
      if (value->scope != scope) continue;
      if (const auto found = by_name.find(value->name); found != by_name.end()) {
        *values.Add() = *found->second;
      } else if (DetailOf(*value) > detail) {
        v1::MetricValue& unread = *values.Add();
        Encode(NamedValue{value->name, Undefined{"not read at this step"}}, unread);
        unread.set_unread(true);
      }
    }
  }

  void AddInterval(const Interval& interval, size_t task, v1::TaskSnapshot& out) const {
    const auto add = [&](const std::vector<NamedValue>& values, MetricValues& list) {
      for (const NamedValue& value : values) {
        if (interval_names_.contains(value.name)) Encode(value, *list.Add());
      }
    };
    add(IntervalValues(schema().plan(), task, interval), *out.mutable_interval());
    for (const auto& [part, sums] : interval.tasks[task].sums.parts) {
      if (!IsPartOf(part, schema())) continue;
      v1::IntervalPart& added = *out.add_interval_parts();
      added.set_name(NameOf(part, run()));
      if (part.column == Part::kRanks) {
        added.set_rank(static_cast<uint32_t>(part.value));
        added.set_rank_count(part.ranks);
      } else {
        added.set_column(schema().slice_columns()[part.column].name);
        added.set_value(part.value);
      }
      add(IntervalValues(schema().plan(), task, sums), *added.mutable_interval());
    }
  }

  void AddSpikes(const std::vector<Spike>& spikes, v1::GetHistoryResponse& out) const {
    for (const TaskConfig& task : schema().config().tasks) out.add_tasks()->set_name(task.name);
    const bool is_live = run().HasConnectedRank();
    for (const Spike& spike : spikes) {
      const bool is_outside =
          spike.steps.last < query_.min_step || (query_.max_step && spike.steps.first > *query_.max_step);
      if (is_outside || spike.task >= values_.size()) continue;
      v1::Spike& added = *out.mutable_tasks(static_cast<int>(spike.task))->add_spikes();
      added.set_first_step(spike.steps.first);
      added.set_last_step(spike.steps.last);
      added.set_ne(NeOf(spike.during.all).value_or(0.0));
      added.set_rows(spike.during.all.census[Standing::kCounts]);
      added.set_ne_before(NeOf(spike.before.all).value_or(0.0));
      added.set_ongoing(spike.ongoing && is_live && spike.attempt == run().attempt->number);
    }
  }

  v1::GetHistoryRequest request_;
  std::shared_ptr<const Revision> now_;
  HistoryQuery query_;
  uint64_t after_sequence_ = 0;
  std::vector<std::vector<const Selected*>> values_;  // By task, those of the window and the lifetime that are wanted.
  std::set<std::string_view> interval_names_;
  Detail most_detail_ = Detail::kSums;
};

}  // namespace

std::string EncodeForHistory(const Snapshot& snapshot, Detail detail) {
  v1::Snapshot out;
  EncodeShared(Reading{.snapshot = snapshot, .wanted = {"interval."}}, out);  // No value matches that.
  out.clear_absent_ranks();
  const RunSchema& schema = *snapshot.progress().schema;
  for (int task = 0; task < out.tasks_size(); ++task) {
    for (const Selected& value : schema.metrics(task)) {
      if (DetailOf(value) > detail) continue;
      Encode(NamedValue{value.name, value.Evaluate(schema.plan(), *snapshot.totals, task)},
             *ValuesIn(*out.mutable_tasks(task), value.scope).Add());
    }
  }
  return out.SerializeAsString();
}

absl::Status ReadHistoryPage(History& history, const std::shared_ptr<Run>& run, const v1::GetHistoryRequest& request,
                             const Reply<v1::GetHistoryResponse>& reply) {
  RECMETER_ASSIGN_OR_RETURN(HistoryPage created, HistoryPage::Create(request, run->snapshots().Now()));
  const auto page = std::make_shared<HistoryPage>(std::move(created));
  const auto read = [page, reply](const absl::StatusOr<HistoryStore*>& store) {
    if (!reply.Sent()) reply.Send(store.ok() ? page->Read(**store) : store.status());
  };
  request.page_token().empty() ? history.Read(run, page->most_detail(), read) : history.ReadStored(run->id(), read);
  return absl::OkStatus();
}

}  // namespace recmeter::server
