#include "client/core/process/spread_service.h"

#include <algorithm>
#include <utility>

#include "client/core/in_parallel.h"
#include "client/core/spread_merge.h"
#include "google/protobuf/util/time_util.h"

namespace recmeter::client {
namespace {

// Whether two snapshots that may become the trainer's latest are about the same claim.
bool IsOfSameClaim(const Json& latest, const Json& other) {
  return latest.at("generation") == other.at("generation") && latest.at("own") == other.at("own");
}

}  // namespace

absl::StatusOr<std::unique_ptr<SpreadService>> SpreadService::Create(const Daemons& daemons, AnswerSink& trainer,
                                                                     const Json& run) {
  auto whole = std::make_unique<SpreadService>(trainer);
  CLIENT_RETURN_IF_ERROR(FromJson(run.at("config"), whole->config_));
  const Json& parts = run.at("parts");
  for (size_t part = 0; part < parts.size(); ++part) {
    whole->parts_.emplace_back(*whole, daemons.each().at(part)->options().address);
  }
  for (size_t part = 0; part < parts.size(); ++part) {
    auto service = RankService::Create(daemons.each()[part], whole->parts_[part], run, part);
    if (!service.ok()) {
      static_cast<void>(whole.release());  // The threads of the earlier parts use it until the process ends.
      return service.status();
    }
    whole->parts_[part].service = *std::move(service);
  }
  return whole;
}

Answer SpreadService::Serve(const Json& request) {
  std::vector<Answer> answers(parts_.size());
  InParallel(parts_.size(), [&](size_t part) {
    Json own = request;
    if (request.contains("marks")) own["marks"] = Json::array({request["marks"][part]});
    answers[part] = parts_[part].service->Serve(own);
  });
  const std::lock_guard lock(mu_);
  for (size_t part = 0; part < parts_.size(); ++part) {
    if (!answers[part].head.contains("latest")) continue;
    parts_[part].latest = answers[part];
    parts_[part].latest_at = ring::Clock::now();
  }
  return Merge(answers, /*needs_all=*/request.at("call") != "compute" && request.at("call") != "finish");
}

void SpreadService::FlushForOrphan() {
  InParallel(parts_.size(), [&](size_t part) { parts_[part].service->FlushForOrphan(); });
}

void SpreadService::TakeNews(Part& part, const Answer& news) {
  const std::lock_guard lock(mu_);
  const Json& head = news.head;
  if (head.contains("shut_out")) {
    part.refusal = head["shut_out"].get<std::string>();
    // To the trainer this means that none of its values will move.
    if (part.refusal.empty() || std::ranges::count(parts_, std::string(), &Part::refusal) == 0) trainer_.Send(news);
  } else if (head.contains("latest")) {
    part.latest = news;
    part.latest_at = ring::Clock::now();
  } else if (head.contains("unwatched")) {
    part.latest = absl::UnavailableError(head["unwatched"].get<std::string>());
  } else if (head.contains("trouble")) {
    Answer named = news;
    const std::string trouble(Naming(part.server, absl::UnknownError(head["trouble"].get<std::string>())).message());
    named.head["trouble"] = trouble;
    // What each daemon says alike is said once.
    if (head["kind"] == "connection") named.head["kind"] = "connection " + part.server;
    trainer_.Send(named);
    if (head["kind"] != "connection" || part.latest.message) return;
    part.latest = absl::UnavailableError(trouble);
  } else {
    return trainer_.Send(news);
  }
  Json newest;
  for (const Part& one : parts_) {
    if (one.latest.message && (newest.is_null() || one.latest.head["latest"]["generation"] > newest["generation"])) {
      newest = one.latest.head["latest"];
    }
  }
  if (newest.is_null()) return;
  if (const std::optional<Answer> merged = MergeLatest(newest)) trainer_.Send(*merged);
}

std::optional<Answer> SpreadService::MergeLatest(const Json& newest) const {
  std::vector<Answer> answers;
  for (const Part& part : parts_) {
    Answer& answer = answers.emplace_back(part.refusal.empty() ? part.latest : absl::UnavailableError(part.refusal));
    if (answer.head.contains("error")) continue;
    if (!answer.message || !IsOfSameClaim(answer.head["latest"], newest)) return std::nullopt;
    v1::Snapshot aged = static_cast<const v1::Snapshot&>(*answer.message);
    *aged.mutable_age() += ToProto(absl::FromChrono(ring::Clock::now() - part.latest_at));
    answer.message = std::make_shared<v1::Snapshot>(std::move(aged));
  }
  Answer merged = Merge(answers, /*needs_all=*/false);
  return merged.message ? std::optional(std::move(merged)) : std::nullopt;
}

Answer SpreadService::Merge(const std::vector<Answer>& answers, bool needs_all) const {
  Answer failure;
  Json latest;
  bool may_be_latest = true;
  std::vector<std::unique_ptr<google::protobuf::Message>> copies;
  std::vector<PartAnswer> parts;
  for (const Answer& answer : answers) {
    PartAnswer& part = parts.emplace_back(PartAnswer{.part = parts.size(), .server = parts_[parts.size()].server});
    if (answer.message) {
      part.message = copies.emplace_back(answer.message->New()).get();
      part.message->CopyFrom(*answer.message);
      const Json own = answer.head.value("latest", Json());
      may_be_latest = may_be_latest && !own.is_null() && (latest.is_null() || IsOfSameClaim(own, latest));
      if (may_be_latest && (latest.is_null() || own["has_invalid_rows"] == true)) latest = own;
      continue;
    }
    const std::string cause = answer.head.value("error", "it has another run of this name");
    part.fault = std::string(Naming(part.server, absl::UnknownError(cause)).message());
    if (answer.head.contains("error") && !failure.head.contains("code")) {
      failure = answer;
      if (answer.head.value("code", "") != "INVALID_ARGUMENT") failure.head["error"] = part.fault;
    }
  }
  if (copies.empty() || (needs_all && copies.size() < parts.size())) return failure;
  Answer merged;
  const std::shared_ptr<google::protobuf::Message> whole(copies.front()->New());
  MergeAnswers(config_, std::move(parts), *whole);
  merged.message = whole;
  if (!may_be_latest) return merged;
  latest["run_id"] = static_cast<const v1::Snapshot&>(*whole).run_id();
  latest["sequence"] = static_cast<const v1::Snapshot&>(*whole).sequence();
  merged.head["latest"] = latest;
  return merged;
}

}  // namespace recmeter::client
