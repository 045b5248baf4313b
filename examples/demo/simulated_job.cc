#include "examples/demo/simulated_job.h"

#include <cmath>

namespace recmeter::client {
namespace {

constexpr int64_t kUsers = 5'000;
constexpr int64_t kItems = 10'000;
constexpr uint8_t kBrazil = 2;
constexpr float kLearningRate = 0.04F;
constexpr std::array<float, SimulatedJob::kTasks.size()> kTrueBiases = {-1.0F, -2.5F};

float Sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }

}  // namespace

SimulatedJob::SimulatedJob() {
  std::normal_distribution<float> trait;
  for (size_t task = 0; task < kTasks.size(); ++task) {
    learned_[task] = {
        .bias = kTrueBiases[task] / 2, .users = std::vector<float>(kUsers), .items = std::vector<float>(kItems)};
    truth_[task] = learned_[task];
    truth_[task].bias = kTrueBiases[task];
    for (float& user : truth_[task].users) user = 0.7F * trait(random_);
    for (float& item : truth_[task].items) item = trait(random_);
  }
}

Batch SimulatedJob::Step(int64_t rows, bool is_broken) {
  predictions_.clear();
  labels_.clear();
  users_.clear();
  countries_.clear();
  devices_.clear();
  std::uniform_real_distribution<float> chance;
  for (int64_t row = 0; row < rows; ++row) {
    const size_t user = random_() % kUsers;
    const size_t item = random_() % kItems;
    const auto probability = [&](const Model& model, float item_sign) {
      return Sigmoid(model.bias + model.users[user] + item_sign * model.items[item]);
    };
    users_.push_back(static_cast<int64_t>(user));
    countries_.push_back(static_cast<uint8_t>(user % 4));
    devices_.push_back(static_cast<uint8_t>(user / 4 % 2));
    const float served_sign = is_broken && countries_.back() == kBrazil ? -1 : 1;
    for (size_t task = 0; task < kTasks.size(); ++task) {
      Model& model = learned_[task];
      predictions_.push_back(probability(model, served_sign));
      labels_.push_back(chance(random_) < probability(truth_[task], 1) ? 1 : 0);
      const float update = kLearningRate * (static_cast<float>(labels_.back()) - probability(model, 1));
      model.bias += update / 100;
      model.users[user] += update;
      model.items[item] += update;
    }
  }
  const Shape transposed{.tasks = kTasks.size(), .rows = rows, .task_stride = 1, .row_stride = kTasks.size()};
  return {.predictions = Matrix(predictions_.data(), transposed),
          .labels = Matrix(labels_.data(), transposed),
          .grouping_keys = Column(users_),
          .inputs = {{"country", Column(countries_)}, {"device", Column(devices_)}},
          .segment_names_by_input = {{"country", {{0, "US"}, {1, "DE"}, {kBrazil, "BR"}, {3, "JP"}}},
                                     {"device", {{0, "phone"}, {1, "desktop"}}}}};
}

}  // namespace recmeter::client
