// One step of a recurrent layer, once the hidden state has been multiplied by its weight. A thread takes a unit of a
// sample, and updates its states in place.

struct Function {
    long long formula;
    double y, z;

    __device__ Real operator()(Real x) const {
        Real y = Real(this->y), z = Real(this->z);
        switch (formula) { ACTIVATION_CASES }
        return x;
    }
};

struct Cell {
    enum Kind : long long { PLAIN, GRU, LSTM } kind;
    long long couples_gates, clips_nan;
    double gate_limit, least_memory, most_memory;
    Function gate, candidate, output;

    __device__ Real limited(Real x) const { return lesser(greater(x, Real(-gate_limit)), Real(gate_limit)); }
};

// What makes a unit's gates. `products` and each step of `drive` are `[batch, gates, size]`.
struct Gates {
    const Real *drive, *bias;
    unsigned unit, first, size;

    __device__ Gates(unsigned i, unsigned count, Divisor size, unsigned gates, const Real *drive, const Real *bias, unsigned time)
        : drive(drive + time * count * gates), bias(bias), unit(size.take_from(i)), first(i * gates * size.value + unit), size(size.value) {}

    __device__ Real recalled(const Real *products, unsigned gate) const { return products[first + gate * size] + bias[gate * size + unit]; }
    __device__ Real driven(unsigned gate) const { return drive[first + gate * size]; }
};

// For a GRU that resets its hidden state before the candidate's weight multiplies it.
KERNEL(reset, Real *output, const Real *hidden, unsigned count, Divisor size, const Real *drive, const Real *bias,
       unsigned time, const Real *products, Cell cell) {
    FOR_EACH(i, count) {
        Gates gates(i, count, size, 3, drive, bias, time);
        output[i] = hidden[i] * cell.gate(cell.limited(gates.recalled(products, 0) + gates.driven(0)));
    }
}

// The memory, the peepholes, and the products of the state that has been reset, may each be absent.
KERNEL(advance, Real *output, Real *hidden, unsigned count, Divisor size, const Real *drive, const Real *bias,
       unsigned time, const Real *products, Cell cell, Real *memory, const Real *peepholes, const Real *reset_products) {
    FOR_EACH(i, count) {
        Gates gates(i, count, size, cell.kind == Cell::LSTM ? 4 : cell.kind == Cell::GRU ? 3 : 1, drive, bias, time);
        auto sum = [&](unsigned gate) { return gates.recalled(products, gate) + gates.driven(gate); };
        auto peep = [&](unsigned which) { return peepholes ? peepholes[which * size.value + gates.unit] * memory[i] : 0; };
        Real next = cell.gate(cell.limited(sum(0) + peep(0)));
        if (cell.kind == Cell::GRU) {
            Real keep = cell.gate(cell.limited(sum(1)));
            Real recalled = reset_products ? gates.recalled(reset_products, 2) : gates.recalled(products, 2) * next;
            next = (1 - keep) * cell.candidate(cell.limited(recalled + gates.driven(2))) + keep * hidden[i];
        } else if (cell.kind == Cell::LSTM) {
            Real keep = cell.couples_gates ? 1 - next : cell.gate(cell.limited(sum(1) + peep(1)));
            Real kept = keep * memory[i] + next * cell.candidate(cell.limited(sum(2)));
            if (cell.clips_nan || kept == kept) kept = fmin(fmax(kept, Real(cell.least_memory)), Real(cell.most_memory));
            memory[i] = kept;
            next = cell.output(kept) * cell.gate(cell.limited(sum(3) + peep(2)));
        }
        output[time * count + i] = hidden[i] = next;
    }
}
