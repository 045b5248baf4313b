#include "client/cli/report/json.h"

#include <charconv>
#include <cmath>
#include <string_view>

#include "google/protobuf/reflection.h"
#include "google/protobuf/util/time_util.h"

namespace recmeter::client {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::util::TimeUtil;

// Not Json::dump alone, whose doubles sometimes have a digit to spare.
std::string Dump(const Json& json) {  // NOLINT(misc-no-recursion)
  if (json.is_number_float() && std::isfinite(json.get<double>())) {
    char digits[32];
    const std::string text(digits, std::to_chars(std::begin(digits), std::end(digits), json.get<double>()).ptr);
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
  }
  if (!json.is_structured()) return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  std::string text;
  for (auto item = json.begin(); item != json.end(); ++item) {
    if (!text.empty()) text += ", ";
    if (json.is_object()) text += Dump(item.key()) + ": ";
    text += Dump(item.value());
  }
  return json.is_object() ? "{" + text + "}" : "[" + text + "]";
}

Json FieldJson(const google::protobuf::Message& message, const std::string& name, Json::object_t& reasons) {
  const FieldDescriptor* const field = message.GetDescriptor()->FindFieldByName(name);
  const google::protobuf::Reflection& read = *message.GetReflection();
  const auto number_of = [&](const v1::MetricValue& value) {
    if (value.has_value()) return Json(value.value());
    if (value.has_count()) return Json(value.count());
    reasons.emplace_back(field->is_repeated() ? name + "." + value.name() : name, value.undefined());
    return Json();
  };
  if (field->is_repeated()) return ByName(read.GetRepeatedFieldRef<v1::MetricValue>(message, field), number_of);
  if (field->message_type() == v1::MetricValue::descriptor()) {
    return number_of(static_cast<const v1::MetricValue&>(read.GetMessage(message, field)));
  }
  if (field->has_presence() && !read.HasField(message, field)) return nullptr;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return read.GetInt32(message, field);
    case FieldDescriptor::CPPTYPE_INT64:
      return read.GetInt64(message, field);
    case FieldDescriptor::CPPTYPE_UINT32:
      return read.GetUInt32(message, field);
    case FieldDescriptor::CPPTYPE_UINT64:
      return read.GetUInt64(message, field);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return read.GetFloat(message, field);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return read.GetDouble(message, field);
    case FieldDescriptor::CPPTYPE_BOOL:
      return read.GetBool(message, field);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return TimeUtil::ToString(dynamic_cast<const google::protobuf::Timestamp&>(read.GetMessage(message, field)));
    default:
      return read.GetString(message, field);
  }
}

}  // namespace

std::string JsonLine(const Json& json) { return Dump(json) + "\n"; }

double SecondsOf(const google::protobuf::Duration& duration) {
  return static_cast<double>(TimeUtil::DurationToMicroseconds(duration)) / 1e6;
}

Json ObjectOf(const google::protobuf::Message& message, std::initializer_list<JsonEntry> entries) {
  Json::object_t object;
  Json::object_t reasons;
  object.reserve(entries.size());
  for (const JsonEntry& entry : entries) {
    const bool is_read = entry.is_field && entry.key != std::string_view("undefined");
    object.emplace_back(entry.key, is_read ? FieldJson(message, entry.key, reasons) : std::move(entry.value));
  }
  if (const auto undefined = object.find("undefined"); undefined != object.end())
    undefined->second = std::move(reasons);
  return object;
}

Json EvaluationFacts(const v1::Snapshot& result) {
  Json json = EvaluationIdJson(result.evaluation());
  json.update(ObjectOf(result, {"step", "time", "rows", "repeated_rows", "conflicting_rows", "incomplete"}));
  return json;
}

Json EvaluationIdJson(const v1::EvaluationId& id) { return ObjectOf(id, {"name", "attempt", "ordinal"}); }

}  // namespace recmeter::client
