#include "server/rpc/service.h"

#include <utility>

#include "metrics/status_macros.h"
#include "server/access/gate.h"
#include "server/history/history.h"
#include "server/rpc/analyst.h"
#include "server/rpc/evaluation_list.h"
#include "server/rpc/explain_call.h"
#include "server/rpc/guarded_service.h"
#include "server/rpc/history_codec.h"
#include "server/rpc/reactors.h"
#include "server/rpc/run_list.h"
#include "server/rpc/tags.h"

namespace recmeter::server {
namespace {

class Service final : public GuardedService {
 public:
  Service(Registry& registry, History& history, TransportMemory& memory, Gate& gate)
      : GuardedService("recmeter.v1.RecmeterService", registry.counters().failed_calls),
        registry_(registry),
        history_(history),
        memory_(memory),
        gate_(gate),
        rings_(registry.limits(), encoder_),
        analyst_(registry) {
    Add("OpenRun", &Service::OpenRun);
    Add("StartRun", &Service::StartRun);
    Add("ListRuns", &Service::ListRuns);
    Add("DescribeRun", &Service::DescribeRun);
    Add("ResetRun", &Service::ResetRun);
    Add("DeleteRun", &Service::DeleteRun);
    Add("StreamBatches", &Service::StreamBatches);
    Add("ReleaseBatches", &Service::ReleaseBatches);
    Add("GetSnapshot", &Service::GetSnapshot);
    Add("WatchSnapshots", &Service::WatchSnapshots);
    Add("FinishEvaluation", &Service::FinishEvaluation);
    Add("GetEvaluation", &Service::GetEvaluation);
    Add("ListEvaluations", &Service::ListEvaluations);
    Add("CompareEvaluations", &Service::CompareEvaluations);
    Add("RewindRun", &Service::RewindRun);
    Add("GetHistory", &Service::GetHistory);
    Add("ListMetrics", &Service::ListMetrics);
    Add("GetCurves", &Service::GetCurves);
    Add("CompareTasks", &Service::CompareTasks);
    Add("ExplainChange", &Service::ExplainChange);
  }

  Unary* OpenRun(Context* /*context*/, const v1::OpenRunRequest* request, v1::OpenRunResponse* response) {
    return AnswerLater<OpenedRun>(
        [&](const Reply<OpenedRun>& reply) {
          RECMETER_ASSIGN_OR_RETURN(RunConfig config, Decode(request->config()));
          RECMETER_ASSIGN_OR_RETURN(Tags tags, DecodeTags(request->config().tags(), registry_.limits()));
          registry_.Open(request->run(), std::move(config), reply, request->for_start(), std::move(tags));
          return absl::OkStatus();
        },
        [request, response](const OpenedRun& opened) { Encode(*request, opened, *response); });
  }

  Unary* StartRun(Context* /*context*/, const v1::StartRunRequest* request, v1::StartRunResponse* response) {
    return AnswerLater<Started>(
        [&](const Reply<Started>& reply) {
          RECMETER_ASSIGN_OR_RETURN(StartRequest decoded, Decode(*request));
          RECMETER_ASSIGN_OR_RETURN(decoded.tags, DecodeTags(request->config().tags(), registry_.limits()));
          registry_.Start(std::move(decoded), reply);
          return absl::OkStatus();
        },
        [response](const Started& started) { Encode(started, *response); });
  }

  Unary* ListRuns(Context* /*context*/, const v1::ListRunsRequest* request, v1::ListRunsResponse* response) {
    return AnswerLater<RunPage>(
        [&](const Reply<RunPage>& reply) { return ListPage(registry_, history_, *request, reply); },
        [response](const RunPage& page) { response->Swap(page.get()); });
  }

  Unary* DescribeRun(Context* context, const v1::DescribeRunRequest* request, v1::DescribeRunResponse* response) {
    return AnswerNow(context, [&] {
      RECMETER_ASSIGN_OR_RETURN(const auto run, registry_.FindEvenIfDamaged(request->run()));
      Encode(*run, *response->mutable_run());
      return absl::OkStatus();
    });
  }

  Unary* ResetRun(Context* /*context*/, const v1::ResetRunRequest* request, v1::ResetRunResponse* /*response*/) {
    return AnswerLater<Done>(
        [&](const Reply<Done>& reply) {
          RECMETER_ASSIGN_OR_RETURN(const auto run, registry_.Find(request->run(), request->run_id()));
          run->Reset(OnceInHistory(reply));
          return absl::OkStatus();
        },
        [](Done) {});
  }

  Unary* DeleteRun(Context* /*context*/, const v1::DeleteRunRequest* request, v1::DeleteRunResponse* /*response*/) {
    auto* const reactor = new UnaryReactor<Done>(registry_, [](Done) {});
    registry_.Delete(request->run(), reactor->reply(), request->run_id());
    return reactor;
  }

  grpc::ServerBidiReactor<Received<v1::StreamBatchesRequest>, v1::StreamBatchesResponse>* StreamBatches(
      Context* /*context*/) {
    return new BatchReactor(registry_, memory_, rings_);
  }

  Unary* ReleaseBatches(Context* /*context*/, const v1::ReleaseBatchesRequest* request,
                        v1::ReleaseBatchesResponse* /*response*/) {
    return AnswerLater<Done>(
        [&](const Reply<Done>& reply) {
          RECMETER_ASSIGN_OR_RETURN(const auto run, registry_.Find(request->run(), request->run_id()));
          RECMETER_ASSIGN_OR_RETURN(const StepWait wait, Decode(request->wait()));
          run->Release(wait, reply);
          return absl::OkStatus();
        },
        [](Done) {});
  }

  Unary* GetSnapshot(Context* context, const v1::GetSnapshotRequest* request, grpc::ByteBuffer* response) {
    // A rank's read says that it has sent all of the step, on which the other ranks' batches and reads go ahead.
    if (request->wait().has_rank() && !MayWrite(*context)) {
      Unary* const reactor = context->DefaultReactor();
      reactor->Finish(
          {grpc::StatusCode::PERMISSION_DENIED, "the token is read-only, and wait.rank needs a read-write one"});
      return reactor;
    }
    return AnswerWithSnapshot(*request, response, &Run::Read);
  }

  grpc::ServerWriteReactor<grpc::ByteBuffer>* WatchSnapshots(Context* /*context*/,
                                                             const v1::WatchSnapshotsRequest* request) {
    return new WatchReactor(registry_, encoder_, *request);
  }

  Unary* FinishEvaluation(Context* /*context*/, const v1::FinishEvaluationRequest* request,
                          grpc::ByteBuffer* response) {
    return AnswerWithSnapshot(*request, response, &Run::FinishEvaluation);
  }

  Unary* GetEvaluation(Context* context, const v1::GetEvaluationRequest* request, v1::GetEvaluationResponse* response) {
    return AnswerNow(context, [&] {
      RECMETER_ASSIGN_OR_RETURN(const auto run, registry_.Find(request->run()));
      RECMETER_ASSIGN_OR_RETURN(const Reading reading, run->GetEvaluation(Decode(*request)));
      Encode(reading, *response->mutable_snapshot());
      return absl::OkStatus();
    });
  }

  Unary* ListEvaluations(Context* context, const v1::ListEvaluationsRequest* request,
                         v1::ListEvaluationsResponse* response) {
    return AnswerNow(context, [&] {
      RECMETER_ASSIGN_OR_RETURN(const auto run, registry_.Find(request->run()));
      return server::ListEvaluations(*run, *request, *response);
    });
  }

  Unary* CompareEvaluations(Context* /*context*/, const v1::CompareEvaluationsRequest* request,
                            v1::CompareEvaluationsResponse* response) {
    return AskAnalyst(*request, response);
  }

  Unary* RewindRun(Context* /*context*/, const v1::RewindRunRequest* request, v1::RewindRunResponse* response) {
    return AnswerLater<Rewound>(
        [&](const Reply<Rewound>& reply) {
          RECMETER_ASSIGN_OR_RETURN(const auto run, registry_.Find(request->run(), request->run_id()));
          run->Rewind(Decode(*request), OnceInHistory(reply));
          return absl::OkStatus();
        },
        [response](const Rewound& rewound) { Encode(rewound, *response); });
  }

  Unary* GetHistory(Context* /*context*/, const v1::GetHistoryRequest* request, v1::GetHistoryResponse* response) {
    return AnswerLater<v1::GetHistoryResponse>(
        [&](const Reply<v1::GetHistoryResponse>& reply) {
          RECMETER_ASSIGN_OR_RETURN(const auto run, registry_.Find(request->run()));
          return ReadHistoryPage(history_, run, *request, reply);
        },
        [response](const v1::GetHistoryResponse& page) { *response = page; });
  }

  Unary* ExplainChange(Context* /*context*/, const v1::ExplainChangeRequest* request,
                       v1::ExplainChangeResponse* response) {
    const auto run = std::make_shared<std::shared_ptr<Run>>();
    const auto decoded = std::make_shared<ExplainRequest>();
    return AnswerLater<Recorded>(
        [&](const Reply<Recorded>& reply) {
          RECMETER_ASSIGN_OR_RETURN(*run, registry_.Find(request->run()));
          RECMETER_ASSIGN_OR_RETURN(*decoded, Decode(*request, *(*run)->snapshots().Now()->progress().schema));
          history_.ReadIntervals(*run, reply);
          return absl::OkStatus();
        },
        [run, decoded, response](const Recorded& recorded) {
          return Explain(*decoded, recorded, (*run)->snapshots().Now()->progress(), *response);
        });
  }

  Unary* ListMetrics(Context* context, const v1::ListMetricsRequest* /*request*/, v1::ListMetricsResponse* response) {
    return AnswerNow(context, [&] {
      EncodeCatalogue(*response);
      return absl::OkStatus();
    });
  }

  Unary* GetCurves(Context* /*context*/, const v1::GetCurvesRequest* request, v1::GetCurvesResponse* response) {
    return AskEngine(*request, response);
  }

  Unary* CompareTasks(Context* /*context*/, const v1::CompareTasksRequest* request,
                      v1::CompareTasksResponse* response) {
    return AskEngine(*request, response);
  }

 private:
  // The gate counts a refusal.
  bool MayWrite(const Context& context) {
    const auto found = context.client_metadata().find("authorization");
    const grpc::string_ref header = found == context.client_metadata().end() ? "" : found->second;
    return gate_.Admit({header.data(), header.size()}, Right::kWrite).ok();
  }

  // A call that `answer` deals with on the spot.
  template <typename Work>
  Unary* AnswerNow(Context* context, Work answer) {
    Unary* const reactor = context->DefaultReactor();
    reactor->Finish(Counted(answer(), registry_));
    return reactor;
  }

  // A call that `start` either refuses or passes on, with the reply whose value `encode` turns into the response.
  template <typename T, typename Start, typename Encoder>
  Unary* AnswerLater(Start start, Encoder encode) {
    auto* const reactor = new UnaryReactor<T>(registry_, encode);
    if (absl::Status status = start(reactor->reply()); !status.ok()) reactor->reply().Send(std::move(status));
    return reactor;
  }

  // Holds the answer back until the history has followed the change, so that no later crash brings old points back.
  template <typename T>
  Reply<T> OnceInHistory(const Reply<T>& reply) {
    return Reply<T>([&history = history_, reply](const absl::StatusOr<T>& result) {
      if (!result.ok()) return reply.Send(result);
      history.AfterChanges([reply, result] { reply.Send(result); });
    });
  }

  template <typename Request, typename Decoded>
  Unary* AnswerWithSnapshot(const Request& request, grpc::ByteBuffer* response,
                            void (Run::*method)(Decoded, const Reply<Reading>&)) {
    auto* const reactor = new SnapshotReactor(registry_, encoder_, response);
    const auto start = [&]() -> absl::Status {
      RECMETER_ASSIGN_OR_RETURN(const auto run, registry_.Find(request.run(), request.run_id()));
      RECMETER_ASSIGN_OR_RETURN(Decoded decoded, Decode(request));
      (*run.*method)(std::move(decoded), reactor->reply());
      return absl::OkStatus();
    };
    if (absl::Status status = start(); !status.ok()) reactor->reply().Send(std::move(status));
    return reactor;
  }

  template <typename Request, typename Response>
  Unary* AskAnalyst(const Request& request, Response* response) {
    return AnswerLater<Response>([&](const Reply<Response>& reply) { return analyst_.Ask(request, reply); },
                                 [response](const Response& answer) { *response = answer; });
  }

  template <typename Request, typename Response>
  Unary* AskEngine(const Request& request, Response* response) {
    if (request.has_evaluation()) return AskAnalyst(request, response);
    return AnswerLater<Answer>(
        [&](const Reply<Answer>& reply) {
          RECMETER_ASSIGN_OR_RETURN(const auto run, registry_.Find(request.run()));
          RECMETER_ASSIGN_OR_RETURN(const Question question,
                                    Decode(request, *run->snapshots().Now()->progress().schema));
          run->Ask(question, reply);
          return absl::OkStatus();
        },
        [response](const Answer& answer) { Encode(answer, *response); });
  }

  Registry& registry_;
  History& history_;
  TransportMemory& memory_;
  Gate& gate_;
  SnapshotEncoder encoder_;
  Rings rings_;
  Analyst analyst_;
};

}  // namespace

std::unique_ptr<grpc::Service> CreateService(Registry& registry, History& history, TransportMemory& memory,
                                             Gate& gate) {
  return std::make_unique<Service>(registry, history, memory, gate);
}

}  // namespace recmeter::server
