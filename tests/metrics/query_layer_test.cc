// What tests/python/test_retrieval.py cannot reach through the package.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "metrics/cpu_engine.h"
#include "metrics/queries/kinds.h"
#include "metrics/queries/layer.h"
#include "metrics/selection.h"

namespace recmeter {
namespace {

class QueryLayerTest : public testing::Test {
 protected:
  QueryLayerTest() { selection_.plan.window_rows = 3; }

  std::unique_ptr<Window> Open() { return OpenWindowOn(*engine_, selection_.plan).value(); }

  static absl::Status Send(Window& window, const std::vector<double>& predictions, const std::vector<double>& labels,
                           const std::vector<int64_t>& sessions) {
    const auto view = [](Dtype dtype, const auto& values) {
      return ColumnView{dtype, std::as_bytes(std::span(values))};
    };
    return window.Append({.rows = std::ssize(labels),
                          .tasks = {{view(Dtype::kFloat64, predictions), view(Dtype::kFloat64, labels)}},
                          .inputs = {{"session_id", view(Dtype::kInt64, sessions)}}});
  }

  double Read(Window& window, std::string_view name) const {
    const auto value =
        std::ranges::find_if(selection_.tasks[0], [&](const Selected& one) { return one.Matches(name); });
    return std::get<double>(value->Evaluate(selection_.plan, window.Wait(Depth::kFull).value(), 0));
  }

  Selection selection_ =
      Select(std::vector<TaskConfig>{{.name = "t", .kind = kRetrievalKind, .metrics = {"mrr", "map", "ndcg"}}},
             Keys::kAbsent)
          .value();
  std::unique_ptr<Engine> engine_ = CreateCpuEngine({});
};

TEST_F(QueryLayerTest, RestoredWindowGoesOnWithItsOpenSession) {
  const std::unique_ptr<Window> saved = Open();
  ASSERT_TRUE(Send(*saved, {2, 1, 5, 1}, {0, 1, 1, 1}, {1, 1, 2, 3}).ok());
  std::vector<std::byte> bytes;
  ASSERT_TRUE(saved
                  ->Save([&](std::span<const std::byte> more) {
                    bytes.insert(bytes.end(), more.begin(), more.end());
                    return absl::OkStatus();
                  })
                  .ok());
  const std::unique_ptr<Window> restored = Open();
  std::span<const std::byte> left = bytes;
  const ByteSource source = [&](std::span<std::byte> out) {
    std::ranges::copy(left.first(out.size()), out.begin());
    left = left.subspan(out.size());
    return absl::OkStatus();
  };
  ASSERT_TRUE(restored->Restore(source).ok());
  ASSERT_TRUE(Send(*restored, {2}, {0}, {3}).ok());
  EXPECT_EQ(Read(*restored, "window.mrr"), (1 + 0.5) / 2);
  EXPECT_EQ(Read(*restored, "lifetime.mrr"), (0.5 + 1 + 0.5) / 3);
}

TEST_F(QueryLayerTest, PlacesThatCannotBeAreRefusedOrMadePossible) {
  const std::unique_ptr<Window> window = Open();
  EXPECT_TRUE(absl::IsInvalidArgument(Send(*window, {0, 1}, {1}, {0})));
  // Both claim the first place alone. Then come a count below 0, and a tie of nothing.
  ASSERT_TRUE(Send(*window, {0, 1, 1, 0, 1, 1, -1, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0}, {1, 1, 1}, {0, 0, 0}).ok());
  EXPECT_DOUBLE_EQ(Read(*window, "window.ndcg"), 1);
  EXPECT_EQ(window->Wait(Depth::kFull)->tasks[0].invalid_rows.prediction, 2);
}

TEST_F(QueryLayerTest, TieOfAnySizeIsScoredAtOnce) {
  const std::unique_ptr<Window> window = Open();
  constexpr double kTied = 1e15;
  ASSERT_TRUE(Send(*window, {0, kTied, 1}, {1}, {0}).ok());
  const double harmonic = std::log(kTied) + std::numbers::egamma;
  EXPECT_NEAR(Read(*window, "window.mrr") * kTied, harmonic, 1e-9);
  EXPECT_NEAR(Read(*window, "window.map") * kTied, harmonic, 1e-9);
}

}  // namespace
}  // namespace recmeter
