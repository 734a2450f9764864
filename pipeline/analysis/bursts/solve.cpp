#include "pipeline/analysis/bursts/solve.hpp"

#include <cminpack-1/cminpack.h>

#include <array>
#include <cmath>
#include <numeric>

#include "pipeline/base/statistics.hpp"

namespace hd::bursts {
namespace {

constexpr int most_evaluations = 40;
/// After two steps, a solution seldom gains more than this many times what the linear model predicts.
constexpr double most_gain_over_predicted = 3;
constexpr std::array modulations = {0.04, 0.08, 0.15, 0.25, 0.4, 0.65, 1.0};
/// What scintillation must gain in -2 log likelihood: noise does so once in a thousand.
constexpr double modulation_penalty = 9.5;
/// A narrower width than this share of the instrument's changes nothing, and could not grow again.
constexpr double least_width_share = 0.1;

/// Replaces a symmetric matrix by the lower L of L L'. A direction that it does not constrain gets a tiny pivot.
void cholesky(std::vector<double>& matrix, std::size_t size) {
    for (std::size_t i = 0; i < size; ++i) {
        double* const row = &matrix[i * size];
        for (std::size_t j = 0; j <= i; ++j) {
            const double rest = row[j] - std::inner_product(row, row + j, &matrix[j * size], 0.0);
            row[j] = j < i ? rest / matrix[j * size + j] : std::sqrt(std::max(rest, 1e-12 * row[j] + 1e-200));
        }
        std::fill(row + i + 1, row + size, 0);
    }
}

/// Replaces `vector` by the inverse of L times it.
void substitute(const std::vector<double>& lower, std::span<double> vector) {
    for (std::size_t i = 0; i < vector.size(); ++i) {
        const double* const row = &lower[i * vector.size()];
        vector[i] = (vector[i] - std::inner_product(row, row + i, vector.data(), 0.0)) / row[i];
    }
}

/// For each parameter, a change that would make the model quite another.
std::vector<double> large_changes(const Model& model, const Grid& grid) {
    std::vector<double> changes;
    double dm_change = 0;
    for (const Component& c : model.components) {
        const double time_s = 2 * model.width_s(c, grid);
        changes.insert(changes.end(), {2, 5, 10, time_s, 1});
        if (model.sloped) changes.push_back(3 * time_s / c.band_mhz);
        dm_change = std::max(dm_change, 3 * time_s / delay_per_dm(c.pivot_mhz, c.pivot_mhz + c.band_mhz));
    }
    if (model.fits_dm()) changes.push_back(dm_change);
    if (model.scattered) changes.push_back(1);
    return changes;
}

/// Gives MINPACK's Levenberg-Marquardt routine a problem of n + 1 residuals in place of one for each cell. It has the
/// same sum of squares, J'J and J'r, so the steps are the same. Its unknowns are changes from the start, in units of
/// large_changes(). Their squares are added to the sum, so that what the data leave open stays where it is.
class Problem {
public:
    Problem(const Model& start, const Grid& grid, double noise, double tolerance, double goal)
        : grid_(grid),
          noise_(noise),
          tolerance_(tolerance),
          goal_(goal),
          trial_(start),
          parameters_(trial_.parameters()),
          units_(large_changes(start, grid)) {
        for (const double* parameter : parameters_) origin_.push_back(*parameter);
        best_.model = start;
    }

    Solution run() {
        const int n = static_cast<int>(parameters_.size()), m = n + 1;
        std::vector<double> x(n), residuals(m), jacobian(static_cast<std::size_t>(m) * n), scales(n, 1), work(5UL * m);
        std::vector<int> pivots(n);
        int evaluations = 0, jacobians = 0;
        const auto part = [&](std::size_t i) { return &work[i * m]; };
        lmder(call, this, m, n, x.data(), residuals.data(), jacobian.data(), m, 0, 1e-6, 0, most_evaluations,
              scales.data(), 2, 0.7, 0, &evaluations, &jacobians, pivots.data(), part(0), part(1), part(2), part(3),
              part(4));
        return std::move(best_);
    }

private:
    /// Keeps the sum of squares above 0. No burst has a squared S/N this many times that of the start.
    static constexpr double headroom = 1e4;

    // MINPACK asks for the Jacobian only where it last asked for the residuals, and has accepted the step.
    static int call(void* self, int m, int n, const double* x, double* residuals, double* jacobian, int /*stride*/,
                    int flag) {
        Problem& problem = *static_cast<Problem*>(self);
        if (flag == 1) {
            problem.compress({x, static_cast<std::size_t>(n)}, {residuals, static_cast<std::size_t>(m)});
            return 0;
        }
        for (int column = 0; column < n; ++column) {
            std::copy_n(&problem.lower_[static_cast<std::size_t>(column) * n], n,
                        jacobian + std::ptrdiff_t{column} * m);
            jacobian[std::ptrdiff_t{column} * m + n] = 0;
        }
        const double gained = problem.accepted_cost_ - problem.best_cost_;
        problem.accepted_cost_ = problem.best_cost_;
        if (++problem.steps_ > 2 &&
            problem.best_cost_ - most_gain_over_predicted * problem.left_to_gain_ > problem.goal_)
            return -1;
        return problem.left_to_gain_ > problem.tolerance_ && gained > problem.tolerance_ / 4 ? 0 : -1;
    }

    void compress(std::span<const double> x, std::span<double> residuals) {
        const std::size_t n = x.size();
        for (std::size_t i = 0; i < n; ++i) *parameters_[i] = origin_[i] + units_[i] * x[i];
        Evaluation at = evaluate(trial_, grid_, noise_);
        const double cost = at.cost + std::inner_product(x.begin(), x.end(), x.begin(), 0.0);
        if (offset_ == 0) offset_ = headroom * (std::abs(cost) + 1e3);
        lower_ = at.normal;
        for (std::size_t i = 0; i < n; ++i) {
            for (std::size_t j = 0; j < n; ++j) lower_[i * n + j] *= units_[i] * units_[j];
            lower_[i * n + i] += 1;
            residuals[i] = x[i] - units_[i] * at.gradient[i];
        }
        cholesky(lower_, n);
        substitute(lower_, residuals.first(n));
        left_to_gain_ = std::inner_product(residuals.begin(), residuals.end() - 1, residuals.begin(), 0.0);
        residuals[n] = std::sqrt(offset_ + cost - left_to_gain_);
        if (!std::isfinite(residuals[n])) std::ranges::fill(residuals, std::sqrt(4 * offset_));
        if (cost < best_cost_ || best_.at.rows.empty()) {
            best_cost_ = cost;
            best_ = {trial_, std::move(at)};
        }
    }

    const Grid& grid_;
    double noise_, tolerance_, goal_;
    int steps_ = 0;
    Model trial_;
    std::vector<double*> parameters_;
    std::vector<double> units_, origin_, lower_;
    double offset_ = 0, left_to_gain_ = 0;
    double best_cost_ = HUGE_VAL, accepted_cost_ = HUGE_VAL;
    Solution best_;
};

double best_modulation(const Evaluation& at) {
    const auto cost = [&](double modulation) {
        double sum = modulation > 0 ? modulation_penalty : 0;
        for (const Evaluation::RowSums& row : at.rows) sum += row.cost(modulation);
        return sum;
    };
    const double best = std::ranges::min(modulations, {}, cost);
    return cost(best) < cost(0) ? best : 0;
}

}  // namespace

double Solution::snr(std::size_t component) const {
    return std::sqrt(at.products[component * (model.components.size() + 1)]);
}

double Solution::overlap(std::size_t one, std::size_t other) const {
    return at.products[one * model.components.size() + other] / (snr(one) * snr(other));
}

Solution solve(Model start, const Grid& grid, double noise, double tolerance, double goal) {
    for (Component& c : start.components)
        c.log_sigma = std::max(c.log_sigma, std::log(least_width_share * start.instrument_s(c, grid)));
    Solution solution = Problem(start, grid, noise, tolerance, goal).run();
    if (const double modulation = best_modulation(solution.at); modulation != start.modulation) {
        solution.model.modulation = modulation;
        solution = Problem(solution.model, grid, noise, tolerance, goal).run();
    }
    if (solution.model.modulation > 0) solution.at.cost += modulation_penalty;
    return solution;
}

// If J'J = L L', the covariance is the sum of the outer products of the rows of L's inverse.
std::vector<double> error_steps(const Solution& solution) {
    const std::size_t n = solution.at.gradient.size();
    std::vector<double> lower = solution.at.normal, steps(n * n), column(n);
    cholesky(lower, n);
    for (std::size_t j = 0; j < n; ++j) {
        std::ranges::fill(column, 0);
        column[j] = 1;
        substitute(lower, column);
        for (std::size_t i = 0; i < n; ++i) steps[i * n + j] = column[i];
    }
    return steps;
}

}  // namespace hd::bursts
