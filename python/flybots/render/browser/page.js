// What viser gives no setting for. It runs in the live viewer and in replay pages.
if (!document.getElementById("flybots-style")) {
  // The field of view is set for the height, so a picture taller than wide would lose its sides.
  // The onboard view sets these variables, to have the shape of its camera.
  document.head.insertAdjacentHTML(
    "beforeend",
    `<style id="flybots-style">
      div:has(> div > canvas[data-engine]) { container-type: size; display: flex; align-items: center; justify-content: center }
      div:has(> canvas[data-engine]) { max-height: var(--tallest, 100cqw); max-width: var(--widest, none) }
    </style>`,
  );

  const isTimeBox = (element) => element.matches(".mantine-NumberInput-input");

  // A control that kept the focus after a click would take Space and the arrow keys too.
  document.addEventListener("click", () => {
    const focused = document.activeElement;
    if (focused.matches("button:not(:focus-visible), .mantine-Slider-root, .mantine-Slider-thumb")) {
      focused.blur();
    }
  });
  document.body.addEventListener("keydown", (event) => {
    // Whoever reached the slider with Tab means it, and not the camera.
    if (event.key.startsWith("Arrow") && event.target.closest(".mantine-Slider-root")) {
      event.stopPropagation();
    }
    if (event.key === "Enter" && isTimeBox(event.target)) event.target.blur();
  });

  // Playback would overwrite what is being typed.
  document.addEventListener("focusin", (event) => {
    if (isTimeBox(event.target)) document.querySelector("button:has([class*=player-pause])")?.click();
  });
  document.addEventListener("beforeinput", (event) => {
    if (isTimeBox(event.target) && event.data?.includes("-")) event.preventDefault();
  });
}
