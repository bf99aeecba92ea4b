// The derivatives of a program's functions. At ties and corners they are torch's.
#pragma once

#include <numbers>
#include <optional>

#include "kernels/evolve/gradient/term.h"

namespace cudacourse::kernels::evolve {

// For r = function(a, b) with the gradient g, that of `a` or else of `b`. Nothing stands for 0.
inline std::optional<Term> chain_rule(Function function, bool of_a, Term g, Term r, Term a,
                                      Term b) {
  using enum Function;
  using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2;
  const auto [own, other] = of_a ? std::pair(a, b) : std::pair(b, a);
  switch (function) {
    case k_add:
      return g;
    case k_sub:
      return of_a ? g : -g;
    case k_mul:
      return g * other;
    case k_divide:
      return of_a ? g / b : -(g / b) * r;
    case k_truncated_rest:
      return of_a ? g : -g * (a / b).apply(k_trunc);
    case k_floored_rest:
      return of_a ? g : -g * a.apply(k_floor_divide, b.node);
    case k_neg:
      return -g;
    case k_magnitude:
      return g.where(a > 0, (-g).where(a < 0, 0));
    case k_minimum:
      return g.where(a.differs(b), g * 0.5).where(!(own > other), 0);
    case k_maximum:
      return g.where(a.differs(b), g * 0.5).where(!(own < other), 0);
    case k_sqrt:
      return g / (r * 2);
    case k_inverse_sqrt:
      return g * (r * r * r * -0.5);
    case k_pow:
      if (of_a) return (g * b * a.apply(k_pow, (b - 1).node)).where(b.differs(0), 0);
      return (g * r * a.apply(k_log)).where(a.differs(0) | (b < 0), 0);
    case k_hypot:
      return (g * (own / r)).where(r.differs(0), 0);
    case k_copysign:
      return of_a ? std::optional((g * (r / a)).where(a.differs(0), 0)) : std::nullopt;
    case k_exp:
      return g * r;
    case k_exp2:
      return g * r * ln2;
    case k_expm1:
      return g * (r + 1);
    case k_log:
      return g / a;
    case k_log2:
      return g / (a * ln2);
    case k_log10:
      return g / (a * ln10);
    case k_log1p:
      return g / (a + 1);
    case k_sin:
      return g * a.apply(k_cos);
    case k_cos:
      return -g * a.apply(k_sin);
    case k_tan:
      return g * (r * r + 1);
    case k_asin:
      return g * (-a * a + 1).apply(k_inverse_sqrt);
    case k_acos:
      return -g * (-a * a + 1).apply(k_inverse_sqrt);
    case k_atan:
      return g / (a * a + 1);
    case k_atan2: {
      const Term square = a * a + b * b;
      return (g * (of_a ? b : -a) / square).where(square.differs(0), 0);
    }
    case k_sinh:
      return g * a.apply(k_cosh);
    case k_cosh:
      return g * a.apply(k_sinh);
    case k_tanh:
      return g * (-r * r + 1);
    case k_asinh:
      return g * (a * a + 1).apply(k_inverse_sqrt);
    case k_acosh:
      return g * (a * a - 1).apply(k_inverse_sqrt);
    case k_atanh:
      return g / (-a * a + 1);
    case k_erf:
      return g * (-a * a).apply(k_exp) * (2 * inv_sqrtpi);
    case k_erfc:
      return g * (-a * a).apply(k_exp) * (-2 * inv_sqrtpi);
    default:
      return std::nullopt;
  }
}

}  // namespace cudacourse::kernels::evolve
