#include "pipeline/analysis/bursts/model.hpp"

#include <cmath>
#include <numeric>

#include "pipeline/base/statistics.hpp"

namespace hd::bursts {
namespace {

/// A component is left out of a row in which it has less squared S/N than this.
constexpr double least_row_power = 1e-3;

double smeared_dm(const Model& model) { return model.smeared ? std::abs(model.dm - model.coherent_dm) : 0; }

/// Sums the normal equations row by row. In one row, the derivative by any parameter is a multiple of one of a few
/// columns, so only the products of those are summed over time. They are each component's value and its derivatives by
/// time and by variance, and then the whole model's value and its derivatives by DM and by scattering.
class NormalSums {
public:
    NormalSums(Model model, const Grid& grid, double noise)
        : model_(std::move(model)),
          grid_(grid),
          noise_(noise),
          count_(model_.components.size()),
          size_(model_.parameters().size()),
          columns_(3 * count_ + 3, Column{.values = std::vector<double>(grid.bins)}),
          products_(square(columns_.size())),
          roots_(grid.bins) {
        out_.normal.resize(size_ * size_);
        out_.gradient.resize(size_);
        out_.rows.resize(grid.rows.size());
        out_.products.resize(count_ * count_);
        out_.mean_mhz.resize(count_);
    }

    Evaluation run() {
        for (std::size_t row = 0; row < grid_.rows.size(); ++row) {
            if (grid_.rows[row].weight == 0 || !fill_columns(row)) continue;
            multiply_columns(row);
            add(row);
        }
        for (std::size_t i = 0; i < size_; ++i) {
            for (std::size_t j = 0; j < i; ++j) out_.normal[j * size_ + i] = out_.normal[i * size_ + j];
        }
        for (std::size_t k = 0; k < count_; ++k) out_.mean_mhz[k] /= out_.products[k * count_ + k];
        return std::move(out_);
    }

private:
    struct Column {
        std::vector<double> values;  ///< [bin], set from first to end
        int first = 0, end = 0;
        double total = 0, with_data = 0;  ///< weighted sums
    };
    /// A parameter's derivative.
    struct Term {
        std::size_t column;
        double factor;
    };

    [[nodiscard]] std::size_t whole() const { return 3 * count_; }
    [[nodiscard]] double product(std::size_t i, std::size_t j) const { return products_[i * columns_.size() + j]; }

    bool fill_columns(std::size_t r) {
        const Grid::Row& row = grid_.rows[r];
        profiles_.resize(count_);
        areas_.clear();
        int first = grid_.bins, end = 0;
        for (std::size_t k = 0; k < count_; ++k) {
            const Shape shape = model_.shape(model_.components[k], grid_, row);
            const double area = areas_.emplace_back(model_.components[k].area(row.freq_mhz));
            const double power = area * area * row.weight /
                                 (grid_.bins * grid_.bin_s * (shape.sigma_s + shape.box_s + grid_.header->tsamp));
            profiles_[k].compute(shape, grid_.bin_s, power > least_row_power ? grid_.bins : 0);
            if (profiles_[k].first == profiles_[k].end) continue;
            first = std::min(first, profiles_[k].first);
            end = std::max(end, profiles_[k].end);
        }
        if (first >= end) return false;
        const std::array used = {true, model_.fits_dm(), model_.scattered};
        for (std::size_t i = 0; i < used.size(); ++i) {
            Column& column = columns_[whole() + i];
            column.first = first;
            column.end = used[i] ? end : first;
            std::fill(column.values.begin() + first, column.values.begin() + end, 0);
        }
        terms_.clear();
        for (std::size_t k = 0; k < count_; ++k) add_component(k, row);
        if (model_.fits_dm()) terms_.push_back({whole() + 1, 1});
        if (model_.scattered) terms_.push_back({whole() + 2, 1});
        return true;
    }

    void add_component(std::size_t k, const Grid::Row& row) {
        const Component& component = model_.components[k];
        const Profile& profile = profiles_[k];
        const double area = areas_[k], apart_mhz = row.freq_mhz - component.pivot_mhz,
                     x = apart_mhz / component.band_mhz;
        const double delay = row.delay - delay_per_dm(component.pivot_mhz, grid_.top_mhz());
        const auto put = [&](std::size_t column, const std::vector<double>& values) {
            columns_[column].first = profile.first;
            columns_[column].end = profile.end;
            std::ranges::transform(values, columns_[column].values.begin() + profile.first,
                                   [&](double v) { return area * v; });
        };
        const auto add_to = [&](std::size_t column, const std::vector<double>& values, double factor) {
            double* const out = columns_[column].values.data() + profile.first;
            for (std::size_t i = 0; i < values.size(); ++i) out[i] += factor * values[i];
        };
        put(3 * k, profile.value);
        put(3 * k + 1, profile.by_centre);
        put(3 * k + 2, profile.by_variance);
        add_to(whole(), profile.value, area);
        add_to(whole() + 1, profile.by_centre, area * delay);
        add_to(whole() + 2, profile.by_log_tail, area);
        terms_.insert(terms_.end(), {{3 * k, 1},
                                     {3 * k, x},
                                     {3 * k, x * x},
                                     {3 * k + 1, 1},
                                     {3 * k + 2, 2 * std::exp(2 * component.log_sigma)}});
        if (model_.sloped) terms_.push_back({3 * k + 1, apart_mhz});
    }

    /// Fitting the row's baseline takes each column's mean off it. The data's is off already.
    void multiply_columns(std::size_t r) {
        const auto data = grid_.values_of(r), weights = grid_.weights_of(r);
        for (int i = columns_[whole()].first; i < columns_[whole()].end; ++i)
            roots_[i] = std::sqrt(weights[i] / noise_);
        const double per_weight = noise_ / grid_.rows[r].weight;
        for (std::size_t i = 0; i < columns_.size(); ++i) {
            Column& own = columns_[i];
            double total = 0, with_data = 0;
            for (int bin = own.first; bin < own.end; ++bin) {
                const double weighted = (own.values[bin] *= roots_[bin]) * roots_[bin];
                total += weighted;
                with_data += weighted * data[bin];
            }
            own.total = total;
            own.with_data = with_data;
            for (std::size_t j = 0; j <= i; ++j) {
                const Column& other = columns_[j];
                const int first = std::max(own.first, other.first), end = std::max(std::min(own.end, other.end), first);
                const double sum = std::transform_reduce(own.values.data() + first, own.values.data() + end,
                                                         other.values.data() + first, 0.0);
                products_[i * columns_.size() + j] = products_[j * columns_.size() + i] =
                    sum - total * other.total * per_weight;
            }
        }
    }

    /// The gain is solved for and eliminated, so the equations keep their size.
    void add(std::size_t r) {
        const Evaluation::RowSums sums = out_.rows[r] = {columns_[whole()].with_data, product(whole(), whole())};
        const double gain = sums.gain(model_.modulation), variance = sums.gain_variance(model_.modulation);
        out_.cost += sums.cost(model_.modulation);
        for (std::size_t i = 0; i < size_; ++i) {
            const auto [column, factor] = terms_[i];
            const double with_model = product(column, whole());
            out_.gradient[i] +=
                factor * (gain * (columns_[column].with_data - gain * with_model) - variance * with_model);
            for (std::size_t j = 0; j <= i; ++j) {
                const std::size_t other = terms_[j].column;
                out_.normal[i * size_ + j] +=
                    gain * gain * factor * terms_[j].factor *
                    (product(column, other) - variance * with_model * product(other, whole()));
            }
        }
        for (std::size_t k = 0; k < count_; ++k) {
            for (std::size_t l = 0; l < count_; ++l)
                out_.products[k * count_ + l] += gain * gain * product(3 * k, 3 * l);
            out_.mean_mhz[k] += gain * gain * product(3 * k, 3 * k) * grid_.rows[r].freq_mhz;
        }
    }

    Model model_;
    const Grid& grid_;
    double noise_;
    std::size_t count_, size_;  ///< of the components, and of the parameters
    std::vector<Column> columns_;
    std::vector<double> products_;  ///< [column][column]
    std::vector<double> roots_;     ///< of the weights
    std::vector<Profile> profiles_;
    std::vector<double> areas_;
    std::vector<Term> terms_;
    Evaluation out_;
};

}  // namespace

double Component::area(double freq_mhz) const {
    const double x = (freq_mhz - pivot_mhz) / band_mhz;
    return std::exp(std::min(log_area + x * (tilt + x * curvature), 100.0));
}

void Component::pivot_at(double freq_mhz, double dm_left) {
    const double x = (freq_mhz - pivot_mhz) / band_mhz;
    log_area += x * (tilt + x * curvature);
    tilt += 2 * x * curvature;
    arrival_s += dm_left * delay_per_dm(freq_mhz, pivot_mhz) + slope * (freq_mhz - pivot_mhz);
    pivot_mhz = freq_mhz;
}

double Model::scatter_s() const { return scattered ? std::exp(log_scatter) : 0; }

std::vector<double*> Model::parameters() {
    std::vector<double*> all;
    for (Component& c : components) {
        all.insert(all.end(), {&c.log_area, &c.tilt, &c.curvature, &c.arrival_s, &c.log_sigma});
        if (sloped) all.push_back(&c.slope);
    }
    if (fits_dm()) all.push_back(&dm);
    if (scattered) all.push_back(&log_scatter);
    return all;
}

double Model::time_s(const Component& c, double freq_mhz, const Grid& grid, double along_dm) const {
    return c.arrival_s + grid.header->dm_left(dm) * delay_per_dm(freq_mhz, c.pivot_mhz) +
           c.slope * (freq_mhz - c.pivot_mhz) - grid.header->dm_left(along_dm) * delay_per_dm(freq_mhz, grid.top_mhz());
}

// The channels of a row are spread in time by smearing, by their shifts of whole samples, and by any DM or slope that
// the grid does not follow. The widest of these is taken for a box, and the others add to the Gaussian.
Shape Model::shape(const Component& c, const Grid& grid, const Grid::Row& row) const {
    const double lean = c.slope - (dm - grid.dm) * row.smear / grid.header->channel_mhz;
    const std::array variances = {square(smeared_dm(*this) * row.smear) / 12, row.offset_variance,
                                  square(lean) * row.freq_variance};
    const double widest = std::ranges::max(variances);
    const double others = variances[0] + variances[1] + variances[2] - widest;
    const double time_s = c.arrival_s - grid.header->dm_left(dm) * delay_per_dm(c.pivot_mhz, grid.top_mhz()) +
                          (dm - grid.dm) * row.delay + c.slope * (row.freq_mhz - c.pivot_mhz);
    return {time_s - grid.first_s - row.offset_s, std::sqrt(std::exp(2 * c.log_sigma) + others), std::sqrt(12 * widest),
            scatter_s() * row.scatter};
}

double Model::instrument_s(const Component& c, const Grid& grid) const {
    const double half_mhz = grid.header->channel_mhz / 2;
    const double smear_s = smeared_dm(*this) * delay_per_dm(c.pivot_mhz - half_mhz, c.pivot_mhz + half_mhz);
    return std::hypot(smear_s, grid.header->tsamp) / std::sqrt(12.0);
}

double Model::sigma_s(const Component& c, const Grid& grid) const {
    return std::hypot(std::exp(c.log_sigma), instrument_s(c, grid));
}

double Model::tail_s(const Component& c, const Grid& grid) const {
    return scatter_s() * square(square((grid.low_mhz() + grid.high_mhz()) / 2 / c.pivot_mhz));
}

double Model::width_s(const Component& c, const Grid& grid) const {
    return fwhm_sigmas * sigma_s(c, grid) + std::numbers::ln2 * tail_s(c, grid);
}

double Evaluation::RowSums::gain_variance(double modulation) const {
    return square(modulation) / (1 + square(modulation) * model);
}

double Evaluation::RowSums::gain(double modulation) const {
    return (1 + square(modulation) * data) / (1 + square(modulation) * model);
}

double Evaluation::RowSums::cost(double modulation) const {
    const double spread = square(modulation) * model;
    return (model - 2 * data - square(modulation * data)) / (1 + spread) + std::log1p(spread);
}

Evaluation evaluate(const Model& model, const Grid& grid, double noise) { return NormalSums(model, grid, noise).run(); }

Rendering render(const Model& model, const Grid& grid, std::span<const Evaluation::RowSums> rows) {
    Rendering out{std::vector<float>(grid.values.size()), grid.values};
    Profile profile;
    for (std::size_t r = 0; r < grid.rows.size(); ++r) {
        if (rows[r].model == 0) continue;
        float* const values = &out.model[r * grid.bins];
        for (const Component& component : model.components) {
            profile.compute(model.shape(component, grid, grid.rows[r]), grid.bin_s, grid.bins);
            const double area = rows[r].gain(model.modulation) * component.area(grid.rows[r].freq_mhz);
            for (int i = profile.first; i < profile.end; ++i)
                values[i] += static_cast<float>(area * profile.value[i - profile.first]);
        }
        const auto weights = grid.weights_of(r);
        const auto mean = static_cast<float>(std::transform_reduce(weights.begin(), weights.end(), values, 0.0) /
                                             grid.rows[r].weight);
        for (int i = 0; i < grid.bins; ++i) out.residual[r * grid.bins + i] += mean - values[i];
    }
    return out;
}

}  // namespace hd::bursts
