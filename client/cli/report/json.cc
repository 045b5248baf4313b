#include "client/cli/report/json.h"

#include <charconv>
#include <cmath>
#include <utility>

namespace recmeter::client {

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

Json OrNull(bool present, double number) { return present ? Json(number) : Json(); }

Json OrNull(std::optional<double> number) { return number ? Json(*number) : Json(); }

void Append(Json& object, const std::string& key, Json value) {
  object.get_ref<Json::object_t&>().emplace_back(key, std::move(value));
}

Json NumberOf(const v1::MetricValue& value, const std::string& key, Json& reasons) {
  if (value.result_case() == v1::MetricValue::kValue) return value.value();
  if (value.result_case() == v1::MetricValue::kCount) return value.count();
  Append(reasons, key, value.undefined());
  return nullptr;
}

}  // namespace recmeter::client
