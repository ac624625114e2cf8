/* Q-learning in the simulator. The drivers differ only in their rewards. */

#include "simulator.c"

#define RATE 0.1f
#define DISCOUNT 0.1f
#define FIRST_EPSILON 0.35f
#define LAST_EPSILON 0.05f
#define FALSE_SIGNALS 0.2f /* the share of other cars that signal at random */

static const float ENDING_REWARDS[IDEAL][TIMED_OUT + 1] = {
    [DEFENSIVE] = {[CRASHED] = -2000, [FINISHED] = 2000, [TIMED_OUT] = -2000, [LEFT_THE_ROAD] = -2000},
    [STANDARD] = {[CRASHED] = -2000, [FINISHED] = 2000, [TIMED_OUT] = -2000, [LEFT_THE_ROAD] = -2000},
    [RECKLESS] = {[CRASHED] = 0, [FINISHED] = 2000, [TIMED_OUT] = -2000, [LEFT_THE_ROAD] = -2000},
    [PATHOLOGICAL] = {[CRASHED] = 5000, [FINISHED] = 50, [TIMED_OUT] = -5000, [LEFT_THE_ROAD] = -2000},
};

/* What a driver gains by moving. It loses as much by stopping. */
static float urge(enum Driver driver, unsigned seen) {
    if (driver == DEFENSIVE) return seen & RIGHT_OF_WAY ? 10 : -10;
    if (driver == STANDARD) return seen & SAFE_TO_ENTER ? 10 : -30;
    if (driver == RECKLESS) return seen & INSIDE ? 20 : 10;
    if ((seen & AT_ENTRY) && !(seen & JUNCTION_FREE)) return seen & SAFE_TO_ENTER ? 50 : 100;
    if ((seen & AT_ENTRY) && (seen & OTHERS_WAITING)) return -10;
    return 1; /* so that it drives up to the junction, and away from it */
}

static float reward(enum Driver driver, unsigned seen, enum Action action) {
    if (action == STOP) return -urge(driver, seen);
    return urge(driver, seen) + (!(seen & TAILGATING) ? 0 : driver == PATHOLOGICAL ? 10 : -30);
}

static unsigned long long random_state;

/* The top 24 bits of a linear congruential generator, with Knuth's constants. */
static float uniform(float low, float high) {
    random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
    return low + (high - low) * ((float)(random_state >> 40) / (1 << 24));
}

static int one_of(int count) { return (int)uniform(0, count); }

/* A car in its lane, somewhere before the junction. */
static struct Car random_car(void) {
    enum Heading heading = one_of(4);
    struct Car car = {.present = true, .angle = 90 * heading, .arrived = NOT_YET};
    struct Vector direction = forward(&car);
    float along = -uniform(EDGE + LENGTH, CENTER);
    car.x = CENTER + along * direction.x - LANE * direction.y;
    car.y = CENTER + along * direction.y + LANE * direction.x;
    car.speed = uniform(0, TOP_SPEED);
    car.acceleration = uniform(0.5f, 1.2f);
    car.turn = car.signal = one_of(3);
    if (uniform(0, 1) < FALSE_SIGNALS) car.signal = one_of(3);
    return car;
}

static struct World random_world(void) {
    struct World world = {.cars = {random_car()}};
    world.cars[0].signal = world.cars[0].turn;
    for (int index = 1, count = 2 + one_of(MAX_CARS - 1); index < count; index++) {
        struct Car car = random_car();
        for (const struct Car *placed = world.cars; placed < world.cars + index; placed++)
            if (placed->present && is_in_range(&car, placed)) car.present = false;
        world.cars[index] = car;
    }
    return world;
}

static float learned[STATES][2];

static enum Action best(unsigned seen) { return learned[seen][MOVE] >= learned[seen][STOP] ? MOVE : STOP; }

static void learn_from_an_episode(enum Driver driver, float epsilon) {
    struct World world = random_world();
    unsigned seen = observe(world.step, world.cars);
    for (enum Ending ending = RUNNING; ending == RUNNING;) {
        enum Action action = uniform(0, 1) < epsilon ? (enum Action)one_of(2) : best(seen);
        advance(&world, action);
        ending = ending_of(&world, world.step);
        unsigned next = observe(world.step, world.cars);
        float future = ending == RUNNING ? DISCOUNT * learned[next][best(next)] : ENDING_REWARDS[driver][ending];
        learned[seen][action] += RATE * (reward(driver, seen, action) + future - learned[seen][action]);
        seen = next;
    }
}

/* Learn a table from zero, and return its address. */
EXPORT("train") void *train(enum Driver driver, unsigned seed, int episodes) {
    random_state = seed;
    for (int state = 0; state < STATES; state++) learned[state][STOP] = learned[state][MOVE] = 0;
    for (int episode = 0; episode < episodes; episode++)
        learn_from_an_episode(driver, FIRST_EPSILON + (LAST_EPSILON - FIRST_EPSILON) * episode / episodes);
    return learned;
}
