#include "client/core/process/reader_service.h"

#include <map>

namespace recmeter::client {
namespace {

using Stub = Connection::Stub;
using Forwarder = std::function<Answer(const Connection&, const Json&, absl::Duration wait)>;

template <typename Request, typename Response>
Forwarder To(Connection::Method<Request, Response> method) {
  return [method](const Connection& connection, const Json& fields, absl::Duration wait) -> Answer {
    Request request;
    CLIENT_RETURN_IF_ERROR(FromJson(fields, request));
    CLIENT_ASSIGN_OR_RETURN(response, connection.Read(method, fields.value("run", ""), request, wait));
    return Answer(response);
  };
}

}  // namespace

Answer ForwardCall(const Connection& connection, const Json& request) {
  static const std::map<std::string, Forwarder> kCalls = {{"CompareEvaluations", To(&Stub::CompareEvaluations)},
                                                          {"ListEvaluations", To(&Stub::ListEvaluations)},
                                                          {"CompareTasks", To(&Stub::CompareTasks)},
                                                          {"DescribeRun", To(&Stub::DescribeRun)},
                                                          {"GetCurves", To(&Stub::GetCurves)},
                                                          {"GetEvaluation", To(&Stub::GetEvaluation)},
                                                          {"GetHistory", To(&Stub::GetHistory)},
                                                          {"GetSnapshot", To(&Stub::GetSnapshot)},
                                                          {"ListMetrics", To(&Stub::ListMetrics)},
                                                          {"ListRuns", To(&Stub::ListRuns)}};
  return kCalls.at(request.at("call"))(connection, request.at("request"), absl::Seconds(request.value("wait", 0.0)));
}

}  // namespace recmeter::client
