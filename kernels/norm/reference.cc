// The scalar reference of softmax and the norms, in doubles. It defines their results.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/arithmetic.h"
#include "core/element.h"
#include "kernels/base/geometry.h"
#include "kernels/norm/normalization.h"

namespace tensord {
namespace {

using Kind = Normalization::Kind;

class Reference {
 public:
  explicit Reference(const Normalization& given)
      : kind_(given.kind),
        epsilon_(given.epsilon),
        by_term_(given.has_term_parameters()),
        dtype_(given.output.dtype()),
        groups_(Window::Over(given.inputs[0], given.output)) {
    if (given.output.rank() > 1) groups_.dim(1).strides[2] = 1;
    for (int i = given.first_axis; i < given.end_axis; ++i)
      terms_.Append(groups_.Remove(given.first_axis));
    terms_.MakeDense(2, 1);
    for (const TensorInfo& parameter : given.inputs.subspan(1))
      parameters_.push_back(by_term_ ? BroadcastOverTerms(given, parameter) : parameter);
  }

  // Operand 2 is the channel.
  const Window& groups() const { return groups_; }
  int64_t terms() const { return terms_.size(); }

  void Run(const CpuOperands& operands, const Window::Offsets& group) const {
    const auto value = [&](const Window::Offsets& term) {
      return LoadAs<double>(dtype_, operands.inputs[0] + group[0] + term[0]);
    };
    const auto sum = [&](const auto& of) {
      double total = 0;
      terms_.ForEach(0, [&](const Window::Offsets& term) { total += of(value(term)); });
      return total;
    };
    const auto parameter = [&](size_t i, int64_t position, double absent) {
      if (i >= parameters_.size()) return absent;
      const TensorInfo& info = parameters_[i];
      return LoadAs<double>(
          info.dtype(), operands.inputs[1 + i] + OffsetAt(info, Unravel(position, info.shape())));
    };

    double centre = 0;  // The greatest value or the mean.
    double spread = 0;  // The sum of exponentials or the variance.
    double excess = 0;  // That sum less 1, without losing its small terms.
    const auto count = static_cast<double>(terms());
    if (kind_ == Kind::kSoftmax || kind_ == Kind::kLogSoftmax) {
      centre = -std::numeric_limits<double>::infinity();
      terms_.ForEach(0, [&](const Window::Offsets& at) { centre = std::max(centre, value(at)); });
      spread = sum([&](double x) { return std::exp(x - centre); });
      excess = sum([&](double x) { return x - centre == 0 ? 0 : std::exp(x - centre); }) +
               (sum([&](double x) { return x - centre == 0 ? 1.0 : 0.0; }) - 1);
    } else if (kind_ == Kind::kBatch) {
      centre = parameter(2, group[2], 0);
      spread = parameter(3, group[2], 0);
    } else {
      if (kind_ != Kind::kRms) centre = sum([](double x) { return x; }) / count;
      spread = sum([&](double x) { return (x - centre) * (x - centre); }) / count;
    }

    terms_.ForEach(0, [&](const Window::Offsets& term) {
      const double x = value(term) - centre;
      const int64_t position = by_term_ ? term[2] : group[2];
      const double y = kind_ == Kind::kSoftmax ? std::exp(x) / spread
                       : kind_ == Kind::kLogSoftmax
                           ? x - std::log1p(excess)
                           : x / std::sqrt(spread + epsilon_) * parameter(0, position, 1) +
                                 parameter(1, position, 0);
      StoreAs(dtype_, y, operands.outputs[0] + group[1] + term[1]);
    });
  }

 private:
  Kind kind_;
  double epsilon_;
  bool by_term_;
  DType dtype_;
  Window groups_;
  Window terms_;
  std::vector<TensorInfo> parameters_;
};

}  // namespace

CpuPlan PlanReferenceNormalization(const Normalization& normalization) {
  CpuPlan plan = {.kernel = "scalar/" + normalization.name()};
  if (normalization.output.num_elements() == 0) return plan;
  const Reference reference(normalization);
  const auto run = [reference](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(0, [&](const Window::Offsets& group) { reference.Run(operands, group); });
  };
  plan.loops = {{reference.groups(), CeilDiv(kWindowBytes / 64, reference.terms()), run}};
  return plan;
}

}  // namespace tensord
