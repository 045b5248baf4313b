// Values that scikit-learn computed.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/engine/engine_fixture.h"

namespace recmeter::test {
namespace {

RECMETER_ENGINE_SUITE(ReferenceTest);

std::vector<float> Floats(const nlohmann::json& values) {
  std::vector<float> floats;
  // Numbers that are not finite come as text.
  for (const nlohmann::json& value : values) {
    floats.push_back(value.is_string() ? std::stof(value.get<std::string>()) : value.get<float>());
  }
  return floats;
}

Rows RowsOf(const nlohmann::json& batch) {
  Rows rows{.keys = batch.value("grouping_keys", std::vector<int64_t>())};
  for (size_t task = 0; task < batch.at("predictions").size(); ++task) {
    rows.tasks.push_back(
        {Floats(batch.at("predictions")[task]), Floats(batch.at("labels")[task]), Floats(batch.at("weights")[task])});
  }
  return rows;
}

void RunCase(Engine& engine, const nlohmann::json& reference) {
  const auto tasks = reference.at("tasks").get<std::vector<std::string>>();
  const bool grouped = reference.at("arguments").value("grouped_auc", false);
  const Plan plan{std::vector<TaskPlan>(tasks.size(), {TaskKind::kScore, true, grouped}),
                  reference.at("window_size").get<int64_t>()};
  const std::vector<std::string> metrics =
      grouped ? std::vector<std::string>{"auc", "grouped_auc"} : std::vector<std::string>{"auc"};
  const auto window = Require(engine.OpenWindow(plan));
  for (size_t batch = 0; batch < reference.at("batches").size(); ++batch) {
    Require(window->Append(RowsOf(reference.at("batches")[batch]).View()));
    const Totals totals = Require(window->Wait(Depth::kFull));
    const nlohmann::json& expected = reference.at("expected")[batch];
    ASSERT_EQ(expected.size(), tasks.size() * metrics.size());
    for (size_t task = 0; task < tasks.size(); ++task) {
      for (const std::string& metric : metrics) {
        // The file has 0.5 for an undefined value.
        const bool defined = ReasonOf(totals, "window." + metric, task) == "defined";
        EXPECT_NEAR(defined ? ValueOf(totals, "window." + metric, task) : 0.5,
                    expected.at("auc-" + tasks[task] + "|window_" + metric).get<double>(),
                    reference.at("atol").get<double>())
            << metric << " of task " << task << " after batch " << batch;
      }
    }
  }
}

TEST_P(ReferenceTest, ExactAuc) {
  const char* const folder = std::getenv("RECMETER_SHARED_DIR");
  const auto path = std::filesystem::path(folder != nullptr ? folder : "../shared") / "reference/auc_exact.json";
  std::ifstream file(path);
  if (!file) GTEST_SKIP() << path.string() << " is missing; set RECMETER_SHARED_DIR";
  const nlohmann::json cases = nlohmann::json::parse(file).at("cases");
  ASSERT_FALSE(cases.empty());
  for (const nlohmann::json& reference : cases) {
    SCOPED_TRACE(reference.at("name").get<std::string>());
    RunCase(*engine_, reference);
  }
}

}  // namespace
}  // namespace recmeter::test
