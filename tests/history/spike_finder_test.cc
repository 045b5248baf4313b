#include "server/history/spike_finder.h"

#include <cstdlib>
#include <functional>
#include <random>

#include "gmock/gmock.h"

namespace recmeter::server {
namespace {

// Rows of a calibrated model that gives one of two predictions.
struct SimulatedStep {
  int rows = 2000;
  double rate = 0.1;
  double skill = 0.6;      // How far its predictions lie from the rate, as a share of it.
  double wrong_share = 0;  // Of the rows, which get each other's prediction.
};

Breakdown Simulate(const SimulatedStep& step, std::mt19937_64& random) {
  Breakdown sums;
  const auto draw = [&](int trials, double share) { return std::binomial_distribution<int>(trials, share)(random); };
  const auto add = [&](int rows, double truth, double said) {
    const int positives = draw(rows, truth);
    for (const auto& [label, count] : {std::pair(1.0F, positives), std::pair(0.0F, rows - positives)}) {
      CellSums cell = SumsOfRow(TaskKind::kProbability, {Folded(said), label, 1}).cell;
      for (double& term : cell.sums.term) term *= count;
      for (double& square : cell.squares) square *= count;
      cell.rows = count;
      sums.all.cell = sums.all.cell + cell;
    }
  };
  const int high_rows = draw(step.rows, 0.5);
  for (const auto& [sign, rows] : {std::pair(1, high_rows), std::pair(-1, step.rows - high_rows)}) {
    const double truth = step.rate * (1 + sign * step.skill);
    const int wrong = draw(rows, step.wrong_share);
    add(rows - wrong, truth, truth);
    add(wrong, truth, step.rate * (1 - sign * step.skill));
  }
  return sums;
}

std::vector<Spike> SpikesOf(int64_t steps, uint64_t seed, const std::function<SimulatedStep(int64_t)>& shape) {
  std::mt19937_64 random(seed);
  SpikeFinder finder;
  std::vector<Spike> spikes;
  for (int64_t step = 1; step <= steps; ++step) {
    if (std::optional<Spike> ended = finder.Add(step, Simulate(shape(step), random))) spikes.push_back(*ended);
  }
  if (std::optional<Spike> ongoing = finder.Ongoing()) spikes.push_back(*ongoing);
  EXPECT_EQ(finder.count(), std::ssize(spikes));
  return spikes;
}

uint64_t SpikeSeeds() {
  const char* const count = std::getenv("RECMETER_SPIKE_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  return count != nullptr ? std::stoull(count) : 5;
}

TEST(SpikeFinderTest, NoiseAndLearningMakeNoSpike) {
  for (uint64_t seed = 0; seed < SpikeSeeds(); ++seed) {
    for (const int rows : {16, 256, 2000, 1'000'000}) {
      const auto learning = [&](int64_t step) {
        return SimulatedStep{.rows = rows, .skill = 0.8 * (1 - std::exp(static_cast<double>(-step) / 100))};
      };
      EXPECT_THAT(SpikesOf(2000, seed, learning), testing::SizeIs(0)) << rows << " rows, seed " << seed;
    }
  }
}

TEST(SpikeFinderTest, StepsThatDifferByMoreThanTheirRowsExplainMakeNoSpike) {
  for (uint64_t seed = 0; seed < SpikeSeeds(); ++seed) {
    std::mt19937_64 random(seed);
    const auto uneven = [&](int64_t) {
      return SimulatedStep{.rows = 100'000, .skill = std::uniform_real_distribution(0.4, 0.8)(random)};
    };
    EXPECT_THAT(SpikesOf(2000, seed, uneven), testing::SizeIs(0)) << "seed " << seed;
  }
}

TEST(SpikeFinderTest, FindsAFaultWithItsSteps) {
  struct Case {
    SimulatedStep fault;
    int64_t last_step;
    int64_t slack;  // Small steps are judged together, and a faint fault has no sharp ends.
  };
  for (uint64_t seed = 0; seed < SpikeSeeds(); ++seed) {
    for (const Case& one : {Case{{.wrong_share = 1}, 520, 0}, Case{{.wrong_share = 1}, 501, 0},
                            Case{{.wrong_share = 0.15}, 520, 10}, Case{{.rows = 64, .wrong_share = 1}, 560, 20}}) {
      const std::vector<Spike> spikes = SpikesOf(1000, seed, [&](int64_t step) {
        return step > 500 && step <= one.last_step ? one.fault : SimulatedStep{.rows = one.fault.rows};
      });
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", slack " << one.slack);
      ASSERT_EQ(spikes.size(), 1);
      EXPECT_LE(std::abs(spikes[0].steps.first - 501), one.slack);
      EXPECT_LE(std::abs(spikes[0].steps.last - one.last_step), one.slack);
      EXPECT_EQ(spikes[0].steps_before.last + 1, spikes[0].steps.first);
      EXPECT_FALSE(spikes[0].ongoing);
    }
  }
}

TEST(SpikeFinderTest, RiseThatStaysIsOneSpikeAndThenTheNewLevel) {
  const auto shape = [](int64_t step) { return SimulatedStep{.wrong_share = step > 100 ? 1.0 : 0.0}; };
  EXPECT_TRUE(SpikesOf(150, 1, shape).at(0).ongoing);
  const std::vector<Spike> spikes = SpikesOf(1000, 1, shape);
  ASSERT_EQ(spikes.size(), 1);
  EXPECT_THAT(spikes[0].steps, testing::FieldsAre(101, 300));
}

}  // namespace
}  // namespace recmeter::server
