#include "client/core/process/rank_service.h"

#include <utility>
#include <vector>

#include "client/core/packing.h"
#include "client/core/spread_run.h"

namespace recmeter::client {
namespace {

// A daemon that is away for longer is not just restarting.
constexpr absl::Duration kLongestAbsence = absl::Seconds(15);
constexpr absl::Duration kOrphanFlush = absl::Seconds(2);

Asking AskingOf(const Json& request) {
  const Json& mark = request.at("marks").at(0);
  return {.produced = {.generation = mark.at("generation"),
                       .last = {.sequence = mark.at("sequence")},
                       .has_step = mark.at("has_step") != 0,
                       .step = mark.at("step"),
                       .step_updates = mark.at("step_updates"),
                       .dropped = {.batches = mark.at("dropped_batches")}},
          .deadline = ring::TimeAt(request.at("deadline")),
          .grace = absl::Seconds(request.at("grace").get<double>())};
}

}  // namespace

absl::StatusOr<std::unique_ptr<RankService>> RankService::Create(std::shared_ptr<const Connection> connection,
                                                                 AnswerSink& link, const Json& run, size_t part) {
  SenderSettings settings{.run = run.at("name"), .outlasts_failures = true, .drops_when_full = run.at("drops")};
  CLIENT_RETURN_IF_ERROR(FromJson(run.at("config"), settings.config));
  settings.config = PartOf(settings.config, part);
  settings.schema = SchemaOf(settings.config, run.at("parts").at(part).at("inputs"));
  settings.names_file = run.at("parts").at(part).at("names_file");
  CLIENT_ASSIGN_OR_RETURN(ring, ring::Ring::Open(run.at("parts").at(part).at("ring")));
  return std::make_unique<RankService>(std::move(connection), link, std::move(ring), settings);
}

RankService::RankService(std::shared_ptr<const Connection> connection, AnswerSink& link,
                         std::unique_ptr<ring::Ring> ring, const SenderSettings& settings)
    : connection_(std::move(connection)),
      link_(link),
      ring_(std::move(ring)),
      latest_(connection_, settings, *ring_, link),
      sender_(*connection_, *ring_, settings, *this),
      requests_(sender_, *this, kLongestAbsence) {}

Answer RankService::Serve(const Json& request) {
  const std::string call = request.at("call");
  if (call == "quicken") {
    latest_.Quicken();
    return {};
  }
  const Asking asking = AskingOf(request);
  if (call == "compute") {
    return AnswerWith(requests_.Compute(asking, request.at("metrics"), request.at("reads")), asking);
  }
  if (call == "reset") return AnswerWith(requests_.Reset(asking), asking);
  if (call == "close") return requests_.Close(asking, request.at("clean") ? Ending::kClean : Ending::kQuiet);
  if (call == "finish") {
    const ring::Target target{.name = request.at("name"), .ordinal = request.at("ordinal")};
    std::optional<int64_t> step;
    if (!request.at("step").is_null()) step = request.at("step").get<int64_t>();
    CLIENT_ASSIGN_OR_RETURN(sealed, requests_.FinishEvaluation(asking, target, request.at("submitted_rows"), step));
    return Answer(std::move(sealed));
  }
  if (const auto rewound = requests_.WaitForRewind(asking))
    return rewound->ok() ? Answer(**rewound) : rewound->status();
  Answer later = requests_.NoAnswer();
  later.head.erase("code");  // It stands for a rewind that will never happen.
  return later;
}

Answer RankService::AnswerWith(absl::StatusOr<Computed> computed, const Asking& asking) {
  if (!computed.ok() || !computed->snapshot) return computed.status();
  v1::Snapshot& snapshot = *computed->snapshot;
  return computed->is_whole ? latest_.Offer(std::move(snapshot), asking.produced.generation, computed->is_own)
                            : Answer(std::move(snapshot));
}

void RankService::FlushForOrphan() {
  SharedState& shared = SharedState::Of(*ring_);
  sender_.monitor().Change([&](SenderState&) { shared.Hurry(shared.produced.Load().last.sequence); });
  const Asking asking{.produced = shared.produced.Load(), .deadline = TimeAfter(kOrphanFlush)};
  requests_.LimitHold(asking);
  sender_.monitor().WaitUntil(asking.deadline, [](const SenderState& state) { return state.backlog.IsSettled(); });
}

void RankService::OnTrouble(const std::string& kind, const std::string& message) {
  if (const std::lock_guard lock(mu_); !reported_.insert(kind).second) return;
  Answer trouble;
  trouble.head = {{"trouble", message}, {"kind", kind}};
  link_.Send(trouble);
}

void RankService::OnShutOut(uint64_t generation, const absl::Status& reason) {
  Answer news;
  news.head = {{"shut_out", std::string(reason.message())}, {"generation", generation}};
  link_.Send(news);
}

}  // namespace recmeter::client
