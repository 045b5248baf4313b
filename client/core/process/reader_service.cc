#include "client/core/process/reader_service.h"

#include <map>

#include "client/core/run_list.h"
#include "client/page/page.h"
#include "google/protobuf/wrappers.pb.h"

namespace recmeter::client {
namespace {

using Stub = Connection::Stub;
using Forwarder = std::function<Answer(const Daemons&, const Json&, absl::Duration wait)>;

template <typename Request, typename Response>
Forwarder To(Connection::Method<Request, Response> method) {
  return [method](const Daemons& connection, const Json& fields, absl::Duration wait) -> Answer {
    Request request;
    CLIENT_RETURN_IF_ERROR(FromJson(fields, request));
    CLIENT_ASSIGN_OR_RETURN(response, connection.Read(method, fields.value("run", ""), request, wait));
    return Answer(std::move(response));
  };
}

// Beside the request's own fields come those of a RunOrder.
Answer SortedRuns(const Daemons& connection, Json fields, absl::Duration /*wait*/) {
  const RunOrder order{.by = fields.at("by"), .descending = fields.at("descending")};
  for (const char* name : {"by", "descending"}) fields.erase(name);
  v1::ListRunsRequest request;
  CLIENT_RETURN_IF_ERROR(FromJson(fields, request));
  CLIENT_ASSIGN_OR_RETURN(listed, ListAllPages(connection, request));
  std::vector<const v1::RunInfo*> runs(listed.runs().pointer_begin(), listed.runs().pointer_end());
  CLIENT_RETURN_IF_ERROR(SortRuns(fields.at("values").get<std::vector<std::string>>(), order, runs));
  v1::ListRunsResponse sorted;
  *sorted.mutable_failures() = listed.failures();
  for (const v1::RunInfo* run : runs) *sorted.add_runs() = *run;
  return Answer(sorted);
}

Answer PageOf(const Daemons& connection, const Json& fields, absl::Duration /*wait*/) {
  const Client client(std::shared_ptr<const Daemons>(std::shared_ptr<void>(), &connection));  // It only borrows them.
  CLIENT_ASSIGN_OR_RETURN(page, MakePage(client, {.runs = fields.at("runs"), .tasks = fields.at("tasks")}));
  google::protobuf::StringValue text;
  text.set_value(std::move(page));
  return Answer(std::move(text));
}

}  // namespace

Answer ForwardCall(const Daemons& connection, const Json& request) {
  static const std::map<std::string, Forwarder> kCalls = {{"CompareEvaluations", To(&Stub::CompareEvaluations)},
                                                          {"ListEvaluations", To(&Stub::ListEvaluations)},
                                                          {"CompareTasks", To(&Stub::CompareTasks)},
                                                          {"DescribeRun", To(&Stub::DescribeRun)},
                                                          {"ExplainChange", To(&Stub::ExplainChange)},
                                                          {"GetCurves", To(&Stub::GetCurves)},
                                                          {"GetEvaluation", To(&Stub::GetEvaluation)},
                                                          {"GetHistory", To(&Stub::GetHistory)},
                                                          {"GetSnapshot", To(&Stub::GetSnapshot)},
                                                          {"ListMetrics", To(&Stub::ListMetrics)},
                                                          {"ListRuns", SortedRuns},
                                                          {"MakePage", PageOf},
                                                          {"DeleteRun", To(&Stub::DeleteRun)}};
  return kCalls.at(request.at("call"))(connection, request.at("request"), absl::Seconds(request.value("wait", 0.0)));
}

}  // namespace recmeter::client
