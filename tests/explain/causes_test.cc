#include "server/explain/causes.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "metrics/formulas.h"
#include "tests/explain/made_up_job.h"

namespace recmeter::server {
namespace {

// Of every 100 jobs of consecutive seeds, at least `least` must get the right causes.
void ExpectRight(int least, int usual_jobs, uint64_t first_seed, const auto& prepare, const auto& is_right) {
  const char* const count = std::getenv("RECMETER_EXPLAIN_JOBS");
  const int jobs = count == nullptr ? usual_jobs : std::atoi(count);
  int right = 0;
  std::string wrong;
  for (int i = 0; i < jobs; ++i) {
    MadeUpJob job(first_seed + i);
    prepare(job);
    const Findings findings = job.Explain();
    if (is_right(job, findings.causes)) {
      ++right;
    } else {
      wrong += job.Describe(findings);
    }
  }
  std::cout << right << " of " << jobs << " jobs are right\n" << wrong;
  EXPECT_GE(100 * right, least * jobs);
}

using Causes = std::vector<Cause>;

void PlantFault(MadeUpJob& job) { job.faulty = job.DrawPart(static_cast<int32_t>(job.seed % 4) - 1); }

// A country that is much harder to predict than the others gets five times its rows.
void ChangeMix(MadeUpJob& job) {
  job.growing_country = job.DrawPart(kCountry).value;
  job.country_logits[job.growing_country] = 2;
  job.growth = 5;
}

TEST(SeededCausesTest, PlantedFaultIsNamedFirst) {
  const auto prepare = [](MadeUpJob& job) {
    PlantFault(job);
    if (job.seed % 5 != 0) return;
    job.growing_country = job.DrawPart(kCountry).value;
    job.growth = 1.5;
  };
  ExpectRight(95, 100, 1'000'000, prepare, [](const MadeUpJob& job, const Causes& causes) {
    return !causes.empty() && causes[0].part == job.faulty && causes[0].effect == Effect::kWorse;
  });
}

TEST(SeededCausesTest, HealthyJobHasNoCause) {
  ExpectRight(
      90, 100, 2'000'000, [](MadeUpJob&) {}, [](const MadeUpJob&, const Causes& causes) { return causes.empty(); });
}

TEST(SeededCausesTest, ChangeOfMixBlamesNoRows) {
  const auto prepare = [](MadeUpJob& job) {
    ChangeMix(job);
    job.learns = false;
  };
  ExpectRight(90, 30, 3'000'000, prepare, [](const MadeUpJob& job, const Causes& causes) {
    return std::ranges::all_of(causes, [](const Cause& cause) { return cause.effect == Effect::kMix; }) &&
           (causes.empty() || causes[0].part == Part{kCountry, job.growing_country});
  });
}

MadeUpJob PlainJob() {
  MadeUpJob job(1);
  job.ranks = 4;
  job.base_logit = -1;
  job.weighting = Weighting::kLogNormal;
  job.learns = false;
  job.jitter = 0;
  job.damage = Damage::kRandomPredictions;
  return job;
}

TEST(CausesTest, SliceComesBeforeItsCrosses) {
  MadeUpJob job = PlainJob();
  job.faulty = Part{kCountry, 1};
  const Findings findings = job.Explain();
  SCOPED_TRACE(job.Describe(findings));
  ASSERT_EQ(findings.causes.size(), 1 + job.device_logits.size());
  EXPECT_EQ(findings.causes[0].part, job.faulty);
  EXPECT_NEAR(findings.causes[0].share(), 1, 0.1);
  for (const Cause& cause : std::span(findings.causes).subspan(1)) {
    EXPECT_EQ(cause.part, CrossOf(1, cause.part.value % kMostDevices));
  }
}

TEST(CausesTest, FaultInOneCrossLeavesItsSlicesOut) {
  MadeUpJob job = PlainJob();
  job.faulty = CrossOf(0, 1);
  const Findings findings = job.Explain();
  ASSERT_EQ(findings.causes.size(), 1) << job.Describe(findings);
  EXPECT_EQ(findings.causes[0].part, job.faulty);
}

TEST(CausesTest, RecoveryIsARankThatGotBetter) {
  MadeUpJob job = PlainJob();
  job.faulty = Part{Part::kRanks, 2, 1};
  job.recovers = true;
  const Findings findings = job.Explain();
  ASSERT_EQ(findings.causes.size(), 1) << job.Describe(findings);
  EXPECT_EQ(findings.causes[0].part, job.faulty);
  EXPECT_EQ(findings.causes[0].effect, Effect::kBetter);
}

// Rows with one prediction, of which the share `rate` is positive.
CellSums Cell(double rows, double rate, double prediction = 0.2) {
  CellSums cell{};
  for (int row = 0; row < rows; ++row) {
    const double label = row < rows * rate ? 1 : 0;
    cell = cell + CellTerms(ProbabilityTerms(prediction, 1, {label, 1 - label}));
  }
  return cell;
}

Findings Compare(const std::vector<CellSums>& before, const std::vector<CellSums>& after) {
  const auto by_country = [](const std::vector<CellSums>& cells) {
    Breakdown sums;
    for (const CellSums& cell : cells) {
      sums.all.cell = sums.all.cell + cell;
      if (cell.rows > 0) sums.parts.push_back({{kCountry, &cell - cells.data()}, {cell}});
    }
    return sums;
  };
  return FindCauses({by_country(before), by_country(after), {}, [](const Part&, const Part&) { return false; }});
}

TEST(CausesTest, SliceThatOnlyGrewIsAllMix) {
  const CellSums others = Cell(10'000, 0.2);
  const Findings findings = Compare({others, Cell(1'000, 0.2, 0.6)}, {others, Cell(8'000, 0.2, 0.6)});
  ASSERT_EQ(findings.causes.size(), 1);
  EXPECT_EQ(findings.causes[0].part.value, 1);
  EXPECT_EQ(findings.causes[0].effect, Effect::kMix);
  EXPECT_NEAR(findings.causes[0].mix_share, 1, 1e-9);
  EXPECT_NEAR(findings.causes[0].own_share, 0, 1e-9);
}

TEST(CausesTest, NewSliceIsAChangeOfMix) {
  const CellSums others = Cell(10'000, 0.2);
  const Findings findings = Compare({others, {}}, {others, Cell(2'000, 0.2, 0.6)});
  ASSERT_EQ(findings.causes.size(), 1);
  EXPECT_EQ(findings.causes[0].part.value, 1);
  EXPECT_EQ(findings.causes[0].effect, Effect::kMix);
}

TEST(CausesTest, SharesAreThePartsOfTheLoss) {
  const CellSums usual = Cell(10'000, 0.2);
  const CellSums worse = Cell(10'000, 0.2, 0.6);
  const CellSums worst = Cell(10'000, 0.2, 0.7);
  const Findings findings = Compare(std::vector(8, usual), {usual, worse, worst, usual, usual, usual, usual, usual});
  ASSERT_EQ(findings.causes.size(), 2);
  const auto added = [&](const CellSums& cell) { return cell.sums.term[kLoss] - usual.sums.term[kLoss]; };
  EXPECT_EQ(findings.causes[0].part.value, 2);
  EXPECT_NEAR(findings.causes[0].share(), added(worst) / (added(worst) + added(worse)), 1e-9);
  EXPECT_NEAR(findings.causes[1].share(), added(worse) / (added(worst) + added(worse)), 1e-9);
}

TEST(CausesTest, ChangeInAllRowsIsClearAndHasNoCause) {
  const Findings findings =
      Compare({Cell(9'000, 0.2), Cell(1'000, 0.2)}, {Cell(9'000, 0.2, 0.5), Cell(1'000, 0.2, 0.5)});
  EXPECT_TRUE(findings.ne_is_clear);
  EXPECT_TRUE(findings.calibration_is_clear);
  EXPECT_TRUE(findings.causes.empty());
}

TEST(CausesTest, SideWithoutNeHasNoCause) {
  for (const CellSums& lacking : {CellSums{}, Cell(1'000, 0)}) {
    EXPECT_TRUE(Compare({lacking, lacking}, {Cell(1'000, 0.2), Cell(1'000, 0.9)}).causes.empty());
    EXPECT_TRUE(Compare({Cell(1'000, 0.2), Cell(1'000, 0.9)}, {lacking, lacking}).causes.empty());
  }
}

}  // namespace
}  // namespace recmeter::server
