// Adds up the gradients that a value gets from its users, as cheaply as the step that used it.
#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "kernels/evolve/gradient/term.h"

namespace cudacourse::kernels::evolve {

class Sum {
 public:
  void add(Term term) {
    // `where(c, x + d, x)` gives x the two halves of one gradient.
    const auto other_half = std::ranges::find_if(terms_, [&](Term other) {
      const auto [condition, if_so, if_not] = term.operands();
      return term.is(Op::kWhere) && other.is(Op::kWhere) && if_not.is_zero() &&
             other.operands() == std::array{condition, if_not, if_so};
    });
    if (other_half == terms_.end()) return terms_.push_back(term);
    *other_half = term.operands()[1];
  }

  // Terms with the same weight are added before they are multiplied. Nothing stands for 0.
  std::optional<Term> total() const {
    const auto add_to = [](std::optional<Term>& sum, Term more) { sum = sum ? *sum + more : more; };
    std::optional<Term> all;
    std::map<int, std::optional<Term>> by_weight;
    for (const Term term : terms_) {
      if (term.is_weighted())
        add_to(by_weight[term.operands()[1].node], term.operands()[0]);
      else
        add_to(all, term);
    }
    for (const auto& [weight, sum] : by_weight) {
      if (sum) add_to(all, *sum * Term{sum->program, weight});
    }
    return all;
  }

 private:
  std::vector<Term> terms_;
};

}  // namespace cudacourse::kernels::evolve
