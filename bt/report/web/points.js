// From a point in a figure to its replies, by pointer or by keyboard.

const REACH = 22;
const SAME_PLACE = 2;

function linkPoints(picture) {
  const spots = JSON.parse(picture.dataset.spots).map(([x, y, label, run, subject, group]) => ({
    x, y, label, wanted: { run, subject, group },
  }));
  // One stop for the Tab key, however many points there are: the arrow keys move it.
  const ring = element("button", { type: "button", className: "spot" });
  const caption = element("span", { className: "spot-label", ariaHidden: "true" });
  const choices = element("p", { className: "files", hidden: true });
  picture.append(ring, caption);
  picture.after(choices);
  let current;

  function moveTo(spot) {
    current = spot;
    ring.style.left = `${100 * spot.x}%`;
    ring.style.top = caption.style.top = `${100 * spot.y}%`;
    caption.textContent = visible(spot.label);
    ring.ariaLabel = `Replies: ${spot.label}. Arrow keys move to other points.`;
  }

  // The nearest point within reach, and any others that it covers.
  function under(event) {
    const { left, top, width, height } = picture.getBoundingClientRect();
    const [across, down] = [event.clientX - left, event.clientY - top];
    const distance = ({ x, y }) => Math.hypot(x * width - across, y * height - down);
    const nearest = spots.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    const apart = ({ x, y }) => Math.hypot((x - nearest.x) * width, (y - nearest.y) * height);
    return distance(nearest) > REACH ? [] : spots.filter((spot) => apart(spot) < SAME_PLACE);
  }

  picture.onpointermove = (event) => {
    const [spot, ...covered] = under(event);
    picture.classList.toggle("near", Boolean(spot));
    if (spot) moveTo(spot);
    if (covered.length) caption.append(`, and ${covered.length} more`);
  };
  picture.onpointerleave = () => picture.classList.remove("near");
  picture.onclick = (event) => {
    const here = event.target === ring ? [current] : under(event);
    choices.hidden = here.length < 2;
    if (here.length === 1) return browse(here[0].wanted);
    const buttons = here.map(({ label, wanted }) =>
      element("button", { type: "button", onclick: () => browse(wanted) }, visible(label)),
    );
    choices.replaceChildren(element("span", { className: "note" }, "At this point:"), ...buttons);
    if (buttons.length) buttons[0].focus();
  };
  ring.onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    moveTo(spots.at((spots.indexOf(current) + step) % spots.length));
  };
  moveTo(spots[0]);
}

document.querySelectorAll("[data-spots]").forEach(linkPoints);
